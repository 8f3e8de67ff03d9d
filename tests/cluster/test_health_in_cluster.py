"""Reasons and AMD's drill, with a real API server and running pods."""

import json
import os
import shutil
import signal
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from harness import GPUTEND, settles, until, write
from harness.amd import Amd
from harness.cluster import kubectl
from harness.host import gputend
from harness.nvidia import Nvidia

NVIDIA, AMD = "nvidia.com/gpu", "amd.com/gpu"
TAINT = "gputend/unhealthy"


def test_amds_drill_with_metricsclient_only(cluster, host, deploy, scratch):
    Amd(host)
    agent = deploy().ready()
    (scratch / "metricsclient").symlink_to(GPUTEND)

    def client(*arguments):
        return gputend(*arguments, "--socket", agent.socket, program=scratch / "metricsclient").stdout

    def state():
        rows = [line.split(None, 3) for line in client().splitlines()[2:-1]]
        return [row[2] for row in rows], rows[0][3].strip(), cluster.gpu_labels(), cluster.counts(AMD)

    def inject(*counts):
        drill = {"ID": "0", "Fields": ["GPU_ECC_UNCORRECT_SEM", "GPU_ECC_UNCORRECT_FUSE"], "Counts": counts}
        write(scratch / "ecc.json", json.dumps(drill))
        client("-ecc-file-path", scratch / "ecc.json")

    settles(state, (["healthy"] * 8, "[]", {}, (8, 8)))
    workload = f"[Pod: {cluster.run_pod(AMD, 8)}, Namespace: default, Container: main]"
    inject(1, 2)
    labels = {"gputend/gpu.0.state": "unhealthy", "metricsexporter.amd.com.gpu.0.state": "unhealthy"}
    settles(state, (["unhealthy"] + ["healthy"] * 7, workload, labels, (8, 7)))
    inject(0, 0)
    settles(state, (["healthy"] * 8, workload, {}, (8, 8)))


def test_the_reason_and_the_pod_reach_the_condition_the_events_and_the_metrics(cluster, host, deploy):
    nvidia = Nvidia(host)
    agent = deploy().ready()
    settles(lambda: (cluster.condition()["status"], cluster.counts(NVIDIA)), ("True", (8, 8)))
    pod = cluster.run_pod(NVIDIA, 8)
    nvidia.signal(0, 79)
    (fault,) = until(lambda: agent.gpu(0)["faults"])
    owner = f"GPU 0 ({nvidia.uuids[0]}, serial 1650000000001)"
    reason = (
        f"{owner}: xid since {fault['since']}: Xid 79: the GPU has fallen off the bus. "
        f"Next: drain the node and reboot it. Held by default/{pod}."
    )
    settles(
        lambda: [cluster.condition()[key] for key in ("status", "message")],
        ["False", f"1 of 8 GPUs withdrawn. {reason}"],
    )
    assert "Ready" in [condition["type"] for condition in cluster.node()["status"]["conditions"]]
    assert set(agent.series("gputend_gpu_workload", "pod")) == {pod}

    # Who held it is remembered when the pod has gone, and a restarted agent does not tell of it twice.
    cluster.delete_pods(pod)
    agent.kill()
    assert list(agent.start().series("gputend_gpu_fault_since_timestamp_seconds", "held_by")) == [f"default/{pod}"]
    settles(lambda: cluster.counts(NVIDIA), (8, 7))
    until(lambda: "with the kubelet" in agent.log)
    agent.run("clear", "--gpu", 0)
    settles(cluster.events, [("GPUFaultOver", f"{owner}: xid is over."), ("GPUUnhealthy", reason)])
    assert cluster.condition()["status"] == "True"


def test_the_node_is_written_only_when_something_changed(cluster, host, deploy, proxy):
    nvidia = Nvidia(host)
    node = f"/api/v1/nodes/{cluster.name}"
    agent = deploy(*proxy.options).ready()
    agent.run("cordon", "--gpu", 0, "--reason", "a change")
    until(cluster.events)
    agent.stop()
    proxy.requests.clear()

    # A restart, moving readings, an application's Xid and a warning; the warning's event marks the end.
    agent.start().ready()
    nvidia.signal(1, 31, 63, temperature=70)
    until(lambda: len(cluster.events()) == 2)
    assert (("GET", node) in proxy.requests, set(proxy.writes())) == (True, {"/api/v1/namespaces/default/events"})


@pytest.mark.parametrize("trouble", ["429", "401", "away"])
def test_trouble_with_the_api_server_delays_nothing_on_the_node(cluster, host, deploy, proxy, trouble):
    nvidia = Nvidia(host)
    agent = deploy(*proxy.options, actions={"taint": "on"}).ready()
    settles(lambda: cluster.counts(NVIDIA), (8, 8))
    proxy.throttling = trouble == "429"
    write(proxy.token_file, "expired" if trouble == "401" else proxy.token)
    api_server = cluster.pid("kube-apiserver")
    if trouble == "away":
        os.kill(api_server, signal.SIGSTOP)
    try:
        nvidia.set_uncorrectable(0, 1)
        settles(lambda: len(cluster.healthy_at_kubelet(NVIDIA)), 7)
        agent.run("check", expect=1)
        if trouble != "away":
            until(lambda: trouble in agent.problems().get("node", ""))
            assert (cluster.gpu_labels(), cluster.taints()) == ({}, [])
    finally:
        os.kill(api_server, signal.SIGCONT)
    proxy.throttling = False
    write(proxy.token_file, proxy.token)
    settles(
        lambda: (list(cluster.gpu_labels()), cluster.taints(), agent.problems()), (["gputend/gpu.0.state"], [TAINT], {})
    )


def test_a_fault_that_passes_while_the_api_server_hangs_is_still_told(cluster, host, deploy):
    Nvidia(host)
    agent = deploy().ready()
    settles(lambda: cluster.condition()["status"], "True")
    os.kill(api_server := cluster.pid("kube-apiserver"), signal.SIGSTOP)
    try:
        for gpu in (0, 1):
            agent.run("inject", "--gpu", gpu, "--ecc", 1)
            agent.run("clear", "--gpu", gpu)
    finally:
        os.kill(api_server, signal.SIGCONT)
    expected = [(reason, f"GPU {gpu}") for reason in ("GPUFaultOver", "GPUUnhealthy") for gpu in (0, 1)]
    settles(lambda: [(reason, text[:5]) for reason, text in cluster.events()], expected)
    assert not any("Next:" in text for _, text in cluster.events()), "nobody should reset a GPU for a drill"


def test_a_pods_owner_is_told_and_its_processes_are_named(cluster, host, deploy):
    nvidia = Nvidia(host)
    agent = deploy().ready()
    settles(lambda: cluster.counts(NVIDIA), (8, 8))
    pod = cluster.run_pod(NVIDIA, 8)
    uid = cluster.pod(pod)["metadata"]["uid"]

    def told():
        return [reason for reason, _ in cluster.events(f"involvedObject.uid={uid}")]

    pid = next(int(file.parent.name) for file in Path("/proc").glob("[0-9]*/cgroup") if uid in read_if_there(file))
    (host.root / f"proc/{pid}").symlink_to(f"/proc/{pid}")
    nvidia.set(0, compute_processes=f"{pid} 1000")
    until(lambda: agent.gpu(0)["processes"])
    agent.run("cordon", "--gpu", 7, "--reason", "no business of the pod's")
    settles(lambda: agent.series("gputend_gpu_process_memory_bytes", "pod"), {pod: 1000})
    nvidia.signal(1, 31)
    settles(told, ["GPUApplicationError"])

    cluster.delete_pods(pod)
    # The kubelet does this once a minute.
    shutil.rmtree(f"/var/log/pods/default_{pod}_{uid}", ignore_errors=True)
    settles(lambda: agent.series("gputend_gpu_workload", "pod"), {})
    nvidia.signal(2, 48)
    settles(told, ["GPUApplicationError", "GPUUnhealthy"])


def read_if_there(file):
    with suppress(OSError):
        return file.read_text()
    return ""


def test_the_condition_is_not_rewritten_by_a_count_comes_back_and_ends_with_the_agent(cluster, host, deploy):
    nvidia = Nvidia(host)
    agent = deploy().ready()
    nvidia.set_uncorrectable(0, 1)
    settles(lambda: cluster.condition()["status"], "False")
    first = cluster.condition()
    nvidia.set_uncorrectable(0, 5)
    until(lambda: agent.gpu(0)["faults"][0]["detail"].startswith("5 "))
    kubectl("label", "node", cluster.name, "gputend/gpu.0.state-")
    settles(lambda: list(cluster.gpu_labels()), ["gputend/gpu.0.state"])
    assert cluster.condition() == first

    nvidia.set_uncorrectable(0, 0)
    settles(lambda: cluster.condition()["status"], "True")
    agent.stop()
    assert [cluster.condition()[key] for key in ("status", "reason")] == ["Unknown", "AgentStopped"]


def test_a_new_agent_tells_no_pod_of_a_fault_that_is_older_than_the_pod(cluster, host, deploy):
    nvidia = Nvidia(host, ["h100"])
    nvidia.log_xid(0, 92)
    agent = deploy().ready(1)
    until(lambda: "GPUDegraded" in dict(cluster.events()))
    since = datetime.fromisoformat(agent.gpu(0)["faults"][0]["since"])
    until(lambda: (datetime.now(UTC) - since).total_seconds() > 16)  # Until then, a new holder counts as the fault's.
    cluster.run_pod(NVIDIA)
    agent.stop()
    agent.start().ready(1)
    until(lambda: agent.gpu(0)["workloads"])
    nvidia.signal(0, 31)
    until(lambda: cluster.events("involvedObject.kind=Pod"))
    assert [reason for reason, _ in cluster.events("involvedObject.kind=Pod")] == ["GPUApplicationError"]
