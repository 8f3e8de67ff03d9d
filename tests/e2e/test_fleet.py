"""`gputend fleet`."""

import json
import socket
import subprocess

import pytest

from harness import GPUTEND, write
from harness.host import gputend
from harness.web import HASHES, Authority


def address(agent):
    return f"127.0.0.1:{agent.port}"


def nodes(*arguments, **settings):
    return json.loads(gputend("fleet", "--json", *arguments, **settings).stdout)["nodes"]


@pytest.fixture
def node(serve):
    def start(name, *options):
        return serve("--simulate", "hgx-h100", "--node-name", name, *options, name=name, interval="2s")

    return start


def test_the_worst_come_first_and_a_silent_node_is_unknown(node, start):
    well, warm, bad, worse = agents = [node(name).ready() for name in ("well", "warm", "bad", "worse")]
    start(well, 3).gpus()
    start(well, 8).says("waiting")
    warm.run("inject", "--gpu", 0, "--xid", 94)
    for agent, gpu in [(bad, 1), (worse, 1), (worse, 2)]:
        agent.run("inject", "--gpu", gpu, "--lost")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        silent = f"127.0.0.1:{listener.getsockname()[1]}"
        hosts = [silent, *map(address, agents), "--timeout", "2s"]
        rows = nodes(*hosts, expect=1)
    assert [[row[key] for key in ("node", "outcome", "gpus", "usable", "free", "waiting")] for row in rows] == [
        ["worse", "unhealthy", 8, 6, 6, 0],
        ["bad", "unhealthy", 8, 7, 7, 0],
        [None, "unknown", None, None, None, None],
        ["warm", "usable", 8, 8, 8, 0],
        ["well", "usable", 8, 8, 5, 1],
    ]
    assert (rows[1]["summary"], rows[2]["address"]) == (bad.status()["summary"], silent)

    lines = gputend("fleet", *hosts, expect=1).stdout.splitlines()
    assert lines[0].startswith("5 nodes: 2 unhealthy, 1 unknown.") and "29 of 32 are usable and 26 free" in lines[0]
    assert [line.split()[0] for line in lines[2:]] == ["NODE", "worse", "bad", "-", "warm", "well"]
    gputend("fleet", address(well), silent, expect=2)
    gputend("fleet", address(well), address(warm))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_hosts_may_come_from_any_editor(node, scratch, encoding):
    one, two = node("one").ready(), node("two").ready()
    text = f"{address(one)}\u00a0 # rack 1\r\n\r\n\t HTTP://{address(two)}/ , {address(one)}\r\n# gone"
    write(scratch / "hosts", text.encode(encoding))
    assert [row["node"] for row in nodes("--hosts", scratch / "hosts")] == ["one", "two"]


@pytest.mark.parametrize(
    ("arguments", "text", "complaint"),
    [
        ([], "", "fleet needs hosts"),
        (["--hosts", "-"], "# none\n", "fleet needs hosts"),
        (["--hosts", "-"], "\n127.0.0.1:1 slots=8\n", "-:2: this is not one host or a list with commas"),
        (["127.0.0.1:99999"], "", "is not HOST"),
        (["--hosts", "-"], "[localhost]\n127.0.0.1:1\n", "-:1: "),
        (["::1"], "", "IPv6 address in brackets"),
        (["https://ann:first@127.0.0.1:1"], "", "use --user"),
        (["http://127.0.0.1:1", "--tls"], "", "without TLS"),
        (["127.0.0.1:1", "--timeout", "5"], "", "is not a time"),
        (["127.0.0.1:1", "--user", "ann"], "", "needs a password"),
        (["127.0.0.1:1", "--ca-file", "/etc/passwd"], "", "is not a PEM file"),
    ],
)
def test_mistakes_are_named(arguments, text, complaint):
    assert complaint in gputend("fleet", *arguments, input=text, expect=2).stderr


def test_tls_and_passwords(node, scratch):
    authority = Authority(scratch)
    tls = authority.issue("server") | {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.crt"}
    write(scratch / "web.yml", json.dumps({"tls_server_config": tls, "basic_auth_users": {"ann": HASHES["first"]}}))
    agent = node("safe", "--web-config-file", scratch / "web.yml")
    authority.issue("client")
    write(scratch / "password", "first\r")
    good = [address(agent), "--ca-file", authority.file, "--user", "ann", "--password-file", scratch / "password"]
    ours = ["--cert-file", scratch / "client.crt", "--key-file", scratch / "client.key"]
    assert nodes(*good, *ours, expect=None)[0]["node"] == "safe"
    assert nodes(*good[:-2], *ours, env={"GPUTEND_PASSWORD": "first"}, expect=None)[0]["node"] == "safe"

    def why(*arguments, **settings):
        [row] = nodes(*arguments, expect=2, **settings)
        assert row["gpus"] is None
        return row["summary"]

    assert "HTTP 401" in why(*good[:-2], *ours, env={"GPUTEND_PASSWORD": "wrong"})
    assert "verify failed" in why(*good, *ours, "--ca-file", Authority(scratch, "other").file)
    assert "verify failed" in why(*good, *ours, "--server-name", "another")
    assert "no answer" in why(*good)


def test_watch_follows_a_node(node):
    agent = node("one").ready()
    with subprocess.Popen([GPUTEND, "fleet", "--watch", "--json", address(agent)], stdout=subprocess.PIPE) as watch:
        try:
            outcomes = (json.loads(line)["nodes"][0]["outcome"] for line in watch.stdout)
            assert next(outcomes) == "usable"
            agent.stop()
            assert "unknown" in outcomes
        finally:
            watch.kill()


def test_status_names_its_node_and_takes_no_address_for_a_socket(node):
    agent = node("gpu07")
    assert agent.status()["node"] == "gpu07"
    assert f"Node gpu07, {gputend('--version').stdout}" in agent.run("status").stdout
    for text in (address(agent), f":{agent.port}", f"http://{address(agent)}", "[::1]:9400"):
        assert "`gputend fleet HOST:PORT` asks another machine" in gputend("status", "--socket", text, expect=2).stderr
