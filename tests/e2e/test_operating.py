"""What operators do by hand: cordon, detach, reload, and AMD's drill."""

import json
import os
import signal
import stat
from contextlib import suppress
from pathlib import Path

import grpc
import pytest

from harness import GPUTEND, settles, until, write
from harness.agent import all_healthy_but
from harness.amd import Amd
from harness.host import gputend
from harness.nvidia import DRIVER_NOT_LOADED, Nvidia

DRILL = {"ID": "0", "Fields": ["GPU_ECC_UNCORRECT_SEM", "GPU_ECC_UNCORRECT_FUSE"], "Counts": [1, 2]}


def test_a_cordon_outlasts_clear_a_reboot_and_observe_mode(host, serve):
    Nvidia(host)
    agent = serve(health={"mode": "observe"}).ready()
    agent.run("cordon", "--gpu", 2, "--reason", "NaNs in job 7 \x1b[2J")
    agent.run("clear", "--gpu", 2)
    agent.kill()
    host.reboot()
    assert agent.start().ready().healths() == all_healthy_but(2)
    assert "NaNs in job 7 \ufffd[2J\n" in agent.run("status").stdout
    assert agent.run("uncordon", "--gpu", 2).stdout == "GPU 2 is healthy\n"


def test_detaching_one_gpu_lets_go_of_it_alone_and_a_reset_cures_it(host, serve):
    nvidia = Nvidia(host)
    nodes = [str(host.root / f"dev/nvidia{minor}") for minor in nvidia.minors]
    for index, node in enumerate(nodes):
        nvidia.set(index, node=node)
    agent = serve(health={"hang_timeout": "2s"}).ready()

    def held():
        fds = [fd for pid in agent.readers().get("nvidia", []) for fd in Path(f"/proc/{pid}/fd").iterdir()]
        return {os.readlink(fd) for fd in fds} & set(nodes)

    nvidia.signal(3, 119)
    settles(lambda: (agent.healths(), held()), (all_healthy_but(3), set(nodes)))
    agent.run("detach", "--gpu", 3)
    assert nodes[3] not in until(lambda: [held()])[0]
    settles(held, set(nodes) - {nodes[3]})
    assert (agent.ready(7).healths(), agent.rules(3)) == (all_healthy_but(3), ["detached", "xid"])

    nvidia.set(3, energy=1000)
    agent.run("attach", "--gpu", 3)
    settles(agent.ready().healths, all_healthy_but())


def test_detaching_the_driver_lasts_over_a_restart_and_the_new_library_is_loaded_after(host, serve):
    nvidia = Nvidia(host)
    agent = serve(health={"hang_timeout": "1s"}).ready()
    agent.run("detach")
    assert (agent.readers(), agent.healths()) == ({}, ["unhealthy"] * 8)
    nvidia.set_driver(fail=DRIVER_NOT_LOADED)
    agent.kill()
    agent.start()
    assert (agent.readers(), [fault["rule"] for fault in agent.status()["faults"]]) == ({}, ["detached"])

    nvidia.set_driver(fail=None, version="590.48.01")
    agent.run("attach")
    assert (agent.ready().healths(), agent.status()["drivers"][0]["version"]) == (all_healthy_but(), "590.48.01")


def test_sighup_reloads_and_a_bad_edit_keeps_the_last_good_configuration(host, serve):
    Nvidia(host).set_uncorrectable(0, 2)
    agent = serve().ready()

    def reload(**settings):
        agent.configure(**settings)
        agent.process.send_signal(signal.SIGHUP)

    reload(interval="50ms", health={"thresholds": {"GPU_ECC_UNCORRECT_UMC": 2}})
    settles(agent.healths, all_healthy_but())
    until(
        lambda: "--interval-ms\x0050\x00" in Path(f"/proc/{agent.readers().get('nvidia', [0])[0]}/cmdline").read_text()
    )
    reload(helth={})
    settles(lambda: agent.series("gputend_config_last_reload_successful"), {None: 0})
    assert "config.yaml:1: unknown key" in agent.problems()["config"]
    assert agent.ready().healths() == all_healthy_but()
    reload()
    settles(lambda: (agent.healths(), agent.problems()), (all_healthy_but(0), {}))


def test_a_configmaps_new_version_is_noticed_by_itself(serve, scratch):
    def publish(version, content):
        write(scratch / f"map/..{version}/config.yaml", content)
        (scratch / "map/..data_tmp").symlink_to(f"..{version}")
        (scratch / "map/..data_tmp").replace(scratch / "map/..data")

    publish(1, "")
    (scratch / "map/config.yaml").symlink_to("..data/config.yaml")
    agent = serve("--simulate", "mi300x", "--config", scratch / "map/config.yaml")
    agent.run("inject", "--gpu", 0, "--lost")
    publish(2, "health: {mode: observe}")
    settles(lambda: agent.gpu(0)["health"], "degraded")


@pytest.fixture
def metricsclient(scratch):
    (scratch / "metricsclient").symlink_to(GPUTEND)

    def run(agent, *arguments, drill=None, **settings):
        if drill is not None:
            (scratch / "ecc.json").write_bytes(drill if isinstance(drill, bytes) else json.dumps(drill).encode())
            arguments = ("-ecc-file-path", scratch / "ecc.json")
        return gputend(*arguments, "--socket", f"unix://{agent.socket}", program=scratch / "metricsclient", **settings)

    return run


@pytest.mark.parametrize("machine", [Amd, Nvidia])
def test_amds_drill_works_unchanged(host, serve, metricsclient, machine):
    machine(host)
    agent = serve().ready()
    before = metricsclient(agent).stdout
    lines = before.splitlines()
    assert lines[0] == f"{'ID':<10} {'UUID':<40} {'Health':<10} {'Associated Workload':<30}"
    assert (lines[1], lines[-1], len(lines)) == ("-" * 48, "-" * 48, 11)
    assert lines[2].split() == ["0", agent.gpu(0)["uuid"], "healthy", "[]"]

    reply = metricsclient(agent, drill=DRILL).stdout
    assert reply == '{"ID":"0","Fields":["GPU_ECC_UNCORRECT_SEM","GPU_ECC_UNCORRECT_FUSE"]}\n'
    assert [line.split()[2] for line in metricsclient(agent).stdout.splitlines()[2:-1]] == all_healthy_but(0)
    (state,) = json.loads(metricsclient(agent, "get", "--id", 0, "--json").stdout)["GPUState"]
    assert state == {"ID": "0", "UUID": agent.gpu(0)["uuid"], "Health": "unhealthy", "Device": agent.gpu(0)["pci"]}

    metricsclient(
        agent, drill=json.dumps({**DRILL, "Counts": [0, 0]}, indent="\t").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert (metricsclient(agent).stdout, agent.gpu(0)["drill"]) == (before, False)


@pytest.mark.parametrize(
    ("drill", "cause"),
    [
        ({**DRILL, "ID": "8"}, 'no GPU has the ID "8"'),
        (
            {**DRILL, "Fields": ["GPU_ECC_UNCORRECT_SEM", "GPU_ECC_UNCORRECT_FUZE"]},
            'nearest valid one is "GPU_ECC_UNCORRECT_FUSE"',
        ),
        ({**DRILL, "Counts": [1]}, "2 fields and 1 count"),
        ({**DRILL, "Counts": [1, -1]}, "expected {"),
        (b'{"ID": "0",}', "line 1"),
        (b"[" * 100_000, "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_drill_is_an_error_and_changes_nothing(serve, metricsclient, drill, cause):
    agent = serve("--simulate", "mi300x")
    assert cause in metricsclient(agent, drill=drill, expect=2).stderr
    assert agent.gpu(0)["drill"] is False


def test_thresholds_come_from_amds_config_unless_ours_sets_them(serve, metricsclient, scratch):
    thresholds = {"GPU_ECC_UNCORRECT_SEM": 1, "GPU_ECC_UNCORRECT_FUSE": 5, "GPU_CPER_MAX_AGE": ""}
    write(scratch / "config.json", json.dumps({"ServerPort": 5000, "GPUConfig": {"HealthThresholds": thresholds}}))
    ours = {"thresholds": {"GPU_ECC_UNCORRECT_FUSE": 1}}
    agent = serve("--simulate", "mi300x", "--amd-metrics-config", scratch / "config.json", health=ours)
    metricsclient(agent, drill=DRILL)
    assert [fault["subject"] for fault in agent.gpu(0)["faults"]] == ["fuse"]


def test_amds_own_example_configurations_load(captures):
    for name in ("config.json", "config-gpu.json"):
        gputend("check", "--simulate", "mi300x", "--amd-metrics-config", captures / "amd/exporter" / name)


def field(number, payload):
    payload = payload.encode() if isinstance(payload, str) else payload
    return bytes([number << 3 | 2, len(payload)]) + payload


def test_grpc_starts_with_the_health_services_first_client(host, serve):
    Nvidia(host, ["t4"])
    agent = serve().ready(1)

    def grpc_threads():
        with suppress(FileNotFoundError, ProcessLookupError):
            return sum("grpc" in name.read_text() for name in Path(f"/proc/{agent.process.pid}").glob("task/*/comm"))

    settles(grpc_threads, 0)
    assert "healthy" in gputend("metricsclient", "--socket", f"unix://{agent.socket}.grpc").stdout
    until(grpc_threads)


def test_the_health_service_speaks_amds_wire_format(host, serve, scratch, metricsclient):
    """The messages are built by hand from AMD's field numbers, so that our own .proto is not its own judge."""
    amd = Amd(host, 2, partitions=2)
    socket = scratch / "amd.socket"
    agent = serve(amd_health_socket=str(socket)).ready(2)
    until(socket.exists)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (socket, Path(f"{agent.socket}.grpc"))} == {0o600}

    def state(number, health, device):
        uuid = agent.gpu(number // 2)["uuid"]
        return field(1, field(1, str(number)) + field(2, uuid) + field(3, health) + field(5, device))

    with grpc.insecure_channel(f"unix://{socket}") as channel:

        def call(method, request):
            return channel.unary_unary(f"/metricssvc.MetricsService/{method}")(request, timeout=30)

        named = field(1, "3") + field(2, "GPU_ECC_UNCORRECT_UMC")
        assert call("SetError", named + field(3, b"\x01")) == named
        states = [state(0, "healthy", amd.addresses[0]), state(1, "healthy", "amdgpu_xcp_0")]
        states += [state(2, "unhealthy", amd.addresses[1]), state(3, "unhealthy", "amdgpu_xcp_7")]
        assert call("List", b"") == b"".join(states)
        assert call("GetGPUState", field(1, "2") + field(1, "99")) == states[2]
    assert "unhealthy" in gputend("metricsclient", "--socket", f"unix://{socket}").stdout
    agent.stop()
    assert not socket.exists()
