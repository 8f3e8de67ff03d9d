"""Who uses the GPUs: pods and processes, in the metrics and in a terminal."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import contextmanager

import pytest

from harness import GPUTEND, settles, until, write
from harness.agent import parse_metrics
from harness.amd import GIB, Amd
from harness.nvidia import MIB, Nvidia
from harness.pod_resources import PodResources
from harness.prometheus import prometheus

NVIDIA = "nvidia.com/gpu"
HOSTILE, AS_SHOWN = '<b>"a\\\n\x1b[2J', '<b>"a\\\ufffd\ufffd[2J'


@pytest.fixture
def kubelet(scratch):
    with PodResources(scratch / "kubelet.sock") as server:
        yield server


@pytest.fixture
def monitor(serve, kubelet):
    return lambda: serve("--metrics-only", kubernetes={"pod_resources_socket": str(kubelet.path)})


def holders(agent):
    return {
        gpu["index"]: [each["pod"] for each in gpu["workloads"]] for gpu in agent.status()["gpus"] if gpu["workloads"]
    }


def test_a_pod_is_charged_for_the_right_card_whoever_gave_it(host, kubelet, monitor):
    """PrincetonUniversity/jobstats 34: minors and indices differ."""
    nvidia, amd = Nvidia(host), Amd(host, 1)
    kubelet.hold("a", "uuid", "c", "example.com/any", [nvidia.uuids[0]])
    kubelet.hold("a", "index", "c", NVIDIA, ["1"])
    kubelet.hold("a", "gke", "c", NVIDIA, [f"nvidia{nvidia.minors[2]}/vgpu3"])
    kubelet.claim("a", "dra", "c", "gpu.nvidia.com", f"gpu-{nvidia.minors[3]}")
    kubelet.claim("a", "cdi", "c", "gpu.example.com", "any", f"nvidia.com/gpu={nvidia.uuids[4]}")
    kubelet.claim("a", "amd-dra", "c", "gpu.amd.com", f"gpu-{amd.cards[0]}-{amd.minors[0]}")
    kubelet.hold("a", "not-a-gpu", "c", "rdma/ib", ["5"])
    agent = monitor()
    settles(lambda: holders(agent), {0: ["amd-dra"], 1: ["uuid"], 2: ["index"], 3: ["gke"], 4: ["dra"], 5: ["cdi"]})
    assert agent.series("gpu_used_vram", "pod") == {"amd-dra": 2048}


def test_pods_that_share_a_gpu_are_both_shown_and_nothing_is_counted_twice(host, kubelet, monitor):
    """NVIDIA/dcgm-exporter 307 and 730."""
    nvidia = Nvidia(host, ["h100"] * 2)
    nvidia.set(1, utilization="0 0")
    kubelet.hold("a", "one", "c", NVIDIA, [f"{nvidia.uuids[0]}::{replica}" for replica in (0, 1, 1)])
    kubelet.hold("a", "two", "c", NVIDIA, [f"{nvidia.uuids[0]}::2"])
    kubelet.hold("a", "alone", "c", NVIDIA, [nvidia.uuids[1]])
    agent = monitor()
    settles(lambda: agent.series("DCGM_FI_DEV_GPU_UTIL", "pod"), {"one": 35, "two": 35, "alone": 0})
    until(lambda: agent.series("gputend_gpu_held_idle_seconds")["1"] > 0.5)
    text = agent.request("GET", "/metrics")[1]
    for name in ("DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_FB_USED"):
        assert [labels.get("pod") for labels, _ in parse_metrics(text, name)] == [None, "alone"]
    series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))
    held, busy = (
        {labels["pod"]: value for labels, value in parse_metrics(text, f"gputend_gpu_workload_{kind}_seconds_total")}
        for kind in ("held", "busy")
    )
    assert held["one"] == held["two"] == pytest.approx(held["alone"] / 2)
    assert (busy["one"], busy["alone"]) == (pytest.approx(0.35 * held["one"]), 0)
    assert agent.series("gputend_gpu_held_idle_seconds")["0"] == 0


def test_each_process_has_its_memory_and_utilisation(host, serve):
    nvidia, amd = Nvidia(host, ["h100"]), Amd(host, 2)
    nvidia.set(0, compute_processes=f"7 {MIB} 8 {2 * MIB}", process_utilization="7 10 9 50 7 80")
    amd.add_process(1, 21, "hip", GIB)
    agent = serve().ready(3)
    assert agent.series("gputend_gpu_process_memory_bytes", "pid") == {"7": MIB, "8": 2 * MIB, "21": GIB}
    assert agent.series("gputend_gpu_process_utilization_ratio", "pid") == {"7": 0.8, "8": 0}
    assert agent.series("gputend_gpu_processes") == {"0": 0, "1": 2, "2": 1}
    nvidia.set(0, compute_processes="")
    settles(lambda: agent.series("gputend_gpu_process_memory_bytes", "name"), {"hip": GIB})


@contextmanager
def terminal(agent, *arguments, columns=200, **environment):
    """Gives a function for all that the command has written so far."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    os.set_blocking(ours, False)
    written = bytearray()

    def read():
        try:
            while True:
                written.extend(os.read(ours, 65536))
        except BlockingIOError:
            return written.decode(errors="ignore")

    with subprocess.Popen([GPUTEND, *arguments, "--socket", agent.socket], stdout=theirs, env=environment) as process:
        try:
            yield read
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_names_stay_text_in_the_metrics_and_the_terminal(host, kubelet, monitor, scratch):
    nvidia = Nvidia(host, ["h100"])
    nvidia.set(0, compute_processes="7 1")
    write(host.root / "proc/7/comm", HOSTILE)
    kubelet.hold("a", HOSTILE, "c", NVIDIA, nvidia.uuids)
    agent = monitor()
    job = {"job_name": "g", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{agent.port}"]}]}
    with prometheus(scratch, [job]) as query:
        settles(lambda: query("DCGM_FI_DEV_GPU_TEMP{pod!=''}", "pod"), {AS_SHOWN: "40"})
        assert query("gputend_gpu_process_memory_bytes", "name") == {AS_SHOWN: "1"}
    with terminal(agent, "status", "--watch") as read:
        until(lambda: read().count(AS_SHOWN) >= 2)
        assert "\x1b[2J" not in read()


def test_watch_follows_faults_events_and_the_agents_absence(host, serve):
    nvidia = Nvidia(host, ["h100"])
    agent = serve().ready(1)
    with terminal(agent, "status", "--watch") as read:
        until(lambda: "\x1b[32mhealthy" in read() and "▃" in read())
        nvidia.signal(0, 79)
        until(lambda: "\x1b[31munhealthy" in read() and re.search(r"xid +0000:1a:00.0 +79", read()))
        agent.stop()
        until(lambda: "UNREACHABLE" in read())
        agent.start()
        until(lambda: "RECENTLY" in read().rpartition("UNREACHABLE")[2])


def test_status_respects_no_color_narrow_windows_and_pipes(host, serve):
    Nvidia(host)
    agent = serve().ready()
    with terminal(agent, "status", columns=50, NO_COLOR="1") as read:
        text = until(lambda: read().count("healthy") == 9 and read())
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 50 and "TEMP" in text
    for options in ([], ["--json"]):
        command = [GPUTEND, "status", "--watch", *options, "--simulate", "hgx-h100"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline() for _ in range(2 if options else 20)]
            process.kill()
        assert "\x1b" not in "".join(lines)
        assert len(json.loads(lines[1])["gpus"]) == 8 if options else "".join(lines).count("SIMULATED") == 2
