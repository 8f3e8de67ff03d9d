"""The DRA driver under faults, kills and reboots."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness import settles, until, write
from harness.api_proxy import ApiProxy
from harness.cluster import kubectl
from harness.dra import CDI, PLUGIN, call, request
from harness.nvidia import Nvidia

POOLS = [{"via": "dra"}]
ALL = [0, 1, 2, 3]


@pytest.fixture
def nvidia(host):
    return Nvidia(host, ["h100"] * 4)


@pytest.fixture
def agent(nvidia, deploy, dra):
    started = deploy(pools=POOLS).ready(4)
    dra.install(started)
    settles(dra.indices, ALL)
    return started


@contextmanager
def kubelet_paused(cluster):
    os.kill(kubelet := cluster.pid("kubelet"), signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(kubelet, signal.SIGCONT)


def write_record(claim, name, device_id):
    """As if an earlier agent had prepared the claim."""
    device = {"request": "gpus", "name": name, "admin": False, "id": device_id}
    record = {key: claim[key] for key in ("namespace", "name", "uid")}
    write(path := PLUGIN / f"claims/{claim['uid']}.json", json.dumps({"version": 1, **record, "devices": [device]}))
    return path


def test_a_fault_takes_the_gpu_out_of_the_slice_and_is_in_the_pods_status(cluster, agent, dra):
    if "ResourceHealthStatus=true" not in os.environ.get("KUBE_LAB_GATES", ""):
        pytest.skip("the kubelet asks for health only with KUBE_LAB_GATES=ResourceHealthStatus=true")
    # The kubelet 1.34 finds a claim's health only by the name that the pod has for it.
    pod = dra.submit_claim(request(), name="gpus")
    assert dra.gpus_in(pod) == [0]

    def health():
        statuses = cluster.pod(pod)["status"]["containerStatuses"][0].get("allocatedResourcesStatus", [])
        return [resource["health"] for status in statuses for resource in status.get("resources", [])]

    agent.run("inject", "--gpu", 0, "--ecc", 1)
    settles(lambda: (dra.indices(), health()), ([1, 2, 3], ["Unhealthy"]))
    agent.run("clear", "--gpu", 0)
    settles(lambda: (dra.indices(), health()), (ALL, ["Healthy"]))


def test_preparing_checks_the_health_and_may_be_repeated(cluster, agent, dra):
    with kubelet_paused(cluster):
        pod = dra.submit(1)
        claim = dra.claim_of(pod)
        agent.run("inject", "--gpu", 0, "--xid", 79)
    assert "gputend has withdrawn GPU 0" in dra.complaint(pod)
    assert dra.files() == []
    agent.run("clear", "--gpu", 0)
    dra.hurry(pod)
    assert dra.gpus_in(pod) == [0]

    before = {path: path.read_text() for path in dra.files()}
    answers = {call("NodePrepareResources", claim) for _ in range(2)}
    assert len(answers) == 1 and f"gpu.gputend/claim={claim['metadata']['uid']}-gpu-0".encode() in answers.pop()
    assert {path: path.read_text() for path in dra.files()} == before and len(before) == 2
    for uid, cause in {"0-0": b"has been replaced", "../../x": b"cannot be the namespace, name or UID"}.items():
        assert cause in call("NodePrepareResources", {"metadata": {**claim["metadata"], "uid": uid}})
    dra.delete(pod)
    assert dra.files() == []
    assert call("NodeUnprepareResources", claim).endswith(claim["metadata"]["uid"].encode() + b"\x12\x00")


def test_slices_come_back_and_nothing_is_written_while_nothing_changes(cluster, nvidia, deploy, dra, scratch):
    proxy = ApiProxy(cluster, scratch / "proxy")
    agent = deploy(*proxy.options, pools=POOLS).ready(4)
    settles(dra.indices, ALL)
    first = dra.slices()[0]["metadata"]
    assert first["ownerReferences"][0]["uid"] == cluster.node()["metadata"]["uid"]
    cluster.kill("kubelet")
    until(lambda: [entry for entry in dra.slices() if entry["metadata"]["uid"] != first["uid"]])
    edit = '[{"op": "remove", "path": "/spec/devices/0"}]'
    kubectl("patch", "resourceslice", first["name"], "--type=json", "-p", edit)
    settles(dra.indices, ALL)

    # A restart, new readings and a pod come to no write: the fault's is the only one.
    dra.install(agent)
    proxy.requests.clear()
    agent.stop()
    agent.start().ready(4)
    until(lambda: "registered the DRA driver" in agent.log)
    nvidia.set(1, temperature=66)
    settles(lambda: agent.gpu(1)["temperature_celsius"], 66)
    assert dra.gpus_in(dra.submit(1)) == [0]
    agent.run("cordon", "--gpu", 3, "--reason", "for now")
    settles(dra.indices, [0, 1, 2])
    assert len(until(lambda: [path for path in proxy.writes() if "resourceslices" in path])) == 1


def test_kills_at_each_step_leave_no_stuck_pod_and_no_stray_file(cluster, agent, dra):
    """When each daemon dies, pods are allocated, prepared without the kubelet knowing, running and ending."""

    def kill_agent():
        agent.kill()
        agent.start()

    running, ending = (cluster.wait_running(dra.submit(1)) for _ in range(2))
    for kill in (kill_agent, lambda: cluster.kill("kubelet"), lambda: cluster.kill("kube-apiserver")):
        with kubelet_paused(cluster):
            allocated, prepared = dra.submit(1), dra.submit(1)
            dra.claim_of(allocated)
            assert b"gpu.gputend/claim=" in call("NodePrepareResources", dra.claim_of(prepared))
            kubectl("delete", "pod", ending, "--wait=false")
            kill()
        dra.delete(ending)
        for pod in (allocated, prepared):
            dra.hurry(pod)
            assert len(dra.gpus_in(pod)) == 1
        dra.delete(prepared)
        settles(lambda: (dra.indices(), len(dra.files())), (ALL, 4))
        ending = allocated
    assert cluster.pod(running)["status"]["containerStatuses"][0]["restartCount"] == 0

    # Claims are unprepared even by an agent that has no DRA pool any more.
    agent.kill()
    kubectl("delete", "pod", running, "--wait=false")
    agent.configure(interval="100ms")
    agent.start()
    dra.delete(running, ending)
    settles(lambda: (dra.files(), dra.slices(), cluster.offered()), ([], [], {"nvidia.com/gpu": 4}))


def test_a_claimed_gpu_is_withheld_by_an_agent_that_cannot_see_the_records(cluster, nvidia, agent, dra, scratch):
    """As after the chart's mode has gone from dra to device-plugin, which does not mount them."""
    pod = dra.submit(1)
    assert dra.gpus_in(pod) == [0]
    agent.stop()
    agent.configure(interval="100ms", kubernetes={"dra_plugin_dir": str(scratch / "unmounted")})
    agent.start()
    try:
        settles(lambda: set(cluster.healthy_at_kubelet("nvidia.com/gpu")), set(nvidia.uuids[1:]))
        assert "a pod holds it as gpu-0 of gpu.gputend" in agent.problems()["nvidia.com/gpu devices"]
    finally:
        agent.stop()
        agent.configure(interval="100ms")
        agent.start()
    dra.delete(pod)
    settles(cluster.offered, {"nvidia.com/gpu": 4})


def test_after_a_reboot_the_cdi_spec_is_back_with_the_new_minors(cluster, nvidia, agent, dra):
    pod = dra.submit(1)
    assert dra.gpus_in(pod) == [0]
    files = dra.files()
    agent.kill()
    for spec in CDI.glob("gpu.gputend*"):
        spec.unlink()
    # What a kill between two writes, or within one, leaves behind.
    for stray in (CDI / "gpu.gputend-claim_0.json", CDI / "gpu.gputend-claim_1.json.tmp", PLUGIN / "claims/2.json.tmp"):
        write(stray, "{")
    nvidia.set(0, minor=nvidia.minors[1])
    nvidia.set(1, minor=nvidia.minors[0])
    agent.start()
    settles(dra.files, files)
    dra.restart_container(pod)
    assert cluster.shell(pod, "ls /dev/nvidia[0-9]") == [f"/dev/nvidia{nvidia.minors[1]}"]
    next(CDI.glob("gpu.gputend*")).unlink()
    settles(dra.files, files)


def test_a_gpu_is_not_prepared_twice_and_what_the_kubelet_has_forgotten_is_swept(cluster, nvidia, agent, dra):
    # The kubelet never hears of the first pod, as if it had lost its records.
    with kubelet_paused(cluster):
        lost = dra.submit_claim(request(), name="lost")
        call("NodePrepareResources", dra.claim_of(lost))
        kubectl("delete", "pod", lost, "--force")
        kubectl("delete", "resourceclaim", "lost")
        cluster.kill("kubelet")
    pod = dra.submit(1)
    assert b"gpu-0 is still prepared for the claim default/lost" in call("NodePrepareResources", dra.claim_of(pod))
    agent.stop()
    agent.start()
    until(lambda: "released the claim default/lost" in agent.log and "registered the DRA driver" in agent.log)
    dra.hurry(pod)
    assert (dra.gpus_in(pod), len(dra.files())) == ([0], 2)


def test_a_forgotten_claim_stays_while_a_process_computes_on_its_gpus(nvidia, deploy, dra):
    # They are swept in the order of their UIDs.
    devices = {"a": ("gpu-0", nvidia.uuids[0]), "b": ("gpus-1-2", "gpus-1-2"), "c": ("gpu-3", nvidia.uuids[3])}
    records = [write_record({"namespace": "default", "name": uid, "uid": uid}, *devices[uid]) for uid in devices]
    for gpu in (0, 2):
        nvidia.set(gpu, compute_processes=f"{os.getpid()} 1000")
    bundle = {"resource": "example.com/pair", "groups": [[1, 2]], "rule": "bundle", "via": "dra"}
    agent = deploy(pools=[bundle, *POOLS])
    until(lambda: "released the claim default/c" in agent.log)
    assert [record.exists() for record in records] == [True, True, False]
    agent.stop()
    for gpu in (0, 2):
        nvidia.set(gpu, compute_processes="")
    agent.start()
    settles(dra.files, [])


def test_a_record_of_an_earlier_allocation_does_not_override_the_scheduler(cluster, nvidia, agent, dra):
    with kubelet_paused(cluster):
        pod = dra.submit(1)
        claim = dra.claim_of(pod)
        agent.stop()
        write_record(claim["metadata"], "gpu-3", nvidia.uuids[3])
        nvidia.set(3, compute_processes=f"{os.getpid()} 1000")  # Which keeps the record from being swept.
        agent.start()
        until(lambda: len(dra.files()) == 2 and (PLUGIN / "dra.sock").exists())
        assert b"-gpu-0" in call("NodePrepareResources", claim)
    until(lambda: "registered the DRA driver" in agent.log)
    dra.hurry(pod)
    assert dra.gpus_in(pod) == [0]


def test_a_second_agent_leaves_the_slices_to_the_first(agent, deploy, dra):
    second = deploy("--simulate", "mi300x", name="second", pools=POOLS)
    until(lambda: "another gputend serves DRA" in second.problems().get("dra", ""))
    assert (dra.indices(), "published" in second.log) == (ALL, False)
    agent.stop()
    settles(dra.indices, list(range(8)))


def test_a_cluster_without_the_api_is_a_clear_error(cluster, nvidia, deploy, scratch):
    words = Path(f"/proc/{cluster.pid('kube-apiserver')}/cmdline").read_text().split("\0")[:-1]
    words = [word for word in words if not word.startswith(("--secure-port", "--runtime-config"))]
    words += ["--secure-port=6443", "--runtime-config=resource.k8s.io/v1=false", "--endpoint-reconciler-type=none"]
    words += ["--etcd-prefix=/without-dra"]
    write(scratch / "kubeconfig", kubectl("config", "view", "--flatten").replace(":443", ":6443"))
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as server:
        try:
            agent = deploy("--kubeconfig", scratch / "kubeconfig", pools=[{"match": {"index": 0}, "via": "dra"}])
            until(lambda: "needs the API resource.k8s.io/v1" in agent.problems().get("dra slices", ""), 120)
            assert "Kubernetes has it from 1.34" in agent.run("status").stdout
            settles(cluster.offered, {"nvidia.com/gpu": 3})

            # Taking the advice ends it, for later runs too.
            agent.configure(interval="100ms")
            agent.process.send_signal(signal.SIGHUP)
            settles(cluster.offered, {"nvidia.com/gpu": 4})
            settles(lambda: ("dra slices" in agent.problems(), (PLUGIN / "claims").exists()), (False, False))
        finally:
            server.kill()
