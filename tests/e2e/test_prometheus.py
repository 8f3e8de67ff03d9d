"""Against Debian's Prometheus."""

import json
import socket
import subprocess
import urllib.parse
from http.client import HTTPConnection

import pytest

from harness import settles, write
from harness.amd import Amd
from harness.nvidia import Nvidia


@pytest.fixture
def agent(host, serve):
    """Both vendors, with as many kinds of series as a node can have."""
    Amd(host, 2)
    nvidia = Nvidia(host, ["h100", "v100", "geforce"])
    nvidia.set(2, name='a "quoted" \\ name')
    agent = serve().ready(5)
    nvidia.signal(0, 31)
    agent.run("inject", "--gpu", 0, "--ecc", 1)
    settles(lambda: agent.series("gputend_gpu_xid_events_total"), {"1": 1})
    return agent


def test_promtool_finds_nothing_wrong(agent):
    result = subprocess.run(
        ["promtool", "check", "metrics"], input=agent.run("metrics").stdout, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_prometheus_scrapes_each_gpus_temperature(agent, scratch):
    job = {"job_name": "gputend", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{agent.port}"]}]}
    write(scratch / "prometheus.yml", json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def query(expression, label):
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("GET", "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        response = connection.getresponse()
        assert response.status == 200
        return {series["metric"][label]: series["value"][1] for series in json.load(response)["data"]["result"]}

    with subprocess.Popen(
        [
            "prometheus",
            f"--web.listen-address=127.0.0.1:{port}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ],
        cwd=scratch,
    ) as server:
        try:
            settles(
                lambda: query("gputend_gpu_temperature_celsius", "gpu"),
                {"0": "40", "1": "40", "2": "41", "3": "41", "4": "42"},
            )
            assert query('gputend_gpu_info{gpu="4"}', "model") == {'a "quoted" \\ name': "1"}
        finally:
            server.kill()
