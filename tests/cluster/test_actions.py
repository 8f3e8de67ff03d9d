"""Taints, evictions and the site's command, with a real API server and running pods."""

import json
from datetime import UTC, datetime

import pytest

from harness import ROOT, settles, until, write
from harness.cluster import kubectl
from harness.maintenance import BRIEF, history
from harness.nvidia import Nvidia

NVIDIA = "nvidia.com/gpu"
TAINT = "gputend/unhealthy"


def pod_on_gpu_0(cluster, agent, resource):
    """And a second pod, on another GPU."""
    for gpu in range(1, 8):
        agent.run("cordon", "--gpu", gpu, "--reason", "so that the pod gets GPU 0")
    settles(lambda: cluster.counts(resource), (8, 1))
    first = cluster.run_pod(resource)
    for gpu in range(1, 8):
        agent.run("uncordon", "--gpu", gpu)
    settles(lambda: cluster.counts(resource), (8, 8))
    return first, cluster.run_pod(resource)


@pytest.fixture
def second_node(cluster, serve, scratch):
    """Starts the agent of a Node that has no kubelet."""
    node = json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "second"}})
    paths = {key: str(scratch / key) for key in ("device_plugin_dir", "pod_resources_socket", "dra_plugin_dir")}
    options = [*cluster.options, "--node-name", "second", "--simulate", "hgx-h100"]
    kubectl("create", "-f", "-", stdin=node)
    yield lambda **settings: serve(*options, name="second", kubernetes=paths, **settings).ready()
    kubectl("delete", "node", "second")


def test_an_incident_is_taint_eviction_and_one_command_in_order(cluster, host, deploy, proxy, scratch, second_node):
    nvidia = Nvidia(host)
    kubectl("apply", "-f", str(ROOT / "packaging/kubernetes/rbac.yaml"))
    kubectl("create", "serviceaccount", "actor")
    for binding, role in (
        ("clusterrolebinding", "gputend"),
        ("rolebinding", "gputend-leases"),
        ("clusterrolebinding", "gputend-evict"),
    ):
        kubectl("create", binding, f"actor-{role}", f"--clusterrole={role}", "--serviceaccount=default:actor")
    write(proxy.token_file, kubectl("create", "token", "actor"))
    calls = scratch / "calls"
    command = {"command": "on", "program": ["/bin/sh", "-c", f"cat >>{calls}"]}
    agent = deploy(*proxy.options, actions={"taint": "on", "evict": "on", "hold": "5s", **command}).ready()
    doomed, spared = pod_on_gpu_0(cluster, agent, NVIDIA)
    kubectl("taint", "node", cluster.name, "theirs=1:PreferNoSchedule")
    kubectl("create", "poddisruptionbudget", "guard", f"--selector=pod={doomed}", "--min-available=1")

    nvidia.set_uncorrectable(0, 1)
    nvidia.signal(0, 48, 79)
    until(lambda: "a disruption budget refuses" in agent.problems().get("actions", ""))
    assert (cluster.pod_names(), cluster.taints(), calls.exists()) == ({doomed, spared}, [TAINT, "theirs"], False)

    other = second_node(actions={"command": "on", "program": ["/bin/true"], "hold": "0s", "drills": True})
    other.run("inject", "--gpu", 0, "--ecc", 1)
    settles(
        lambda: (other.series("gputend_actions_total", "action"), holders()), ({"command": 1}, ["second", cluster.name])
    )
    other.run("clear", "--gpu", 0)
    settles(holders, [None, cluster.name])
    other.stop()

    kubectl("taint", "node", cluster.name, f"{TAINT}-")
    settles(cluster.taints, [TAINT, "theirs"], 15)

    agent.kill()
    kubectl("delete", "poddisruptionbudget", "guard")
    agent.start()
    settles(lambda: agent.series("gputend_actions_total", "action"), {"evict": 1, "command": 1}, 120)
    assert cluster.pod_names() == {spared}
    until(lambda: "GPUCommandSucceeded" in dict(cluster.events()))
    agent.kill()
    agent.start().ready().run("clear", "--gpu", 0)
    settles(lambda: (cluster.taints(), holders()), (["theirs"], [None, None]))

    (call,) = map(json.loads, calls.read_text().splitlines())
    assert (call["subject"], call["action"], len(call["faults"])) == ("79", "reboot", 3)
    steps = {"GPUNodeTainted", "GPUActionPending", "GPUEvictionBlocked", "GPUPodEvicted", "GPUCommandStarted"}
    until(lambda: dict(cluster.events()).keys() >= steps | {"GPUNodeUntainted"})


def test_a_taint_that_meets_another_writer_is_no_problem(cluster, host, deploy, proxy):
    nvidia = Nvidia(host)
    agent = deploy(*proxy.options, actions={"taint": "on"}).ready()
    proxy.taint_conflicts = 1
    nvidia.set_uncorrectable(0, 1)
    settles(cluster.taints, [TAINT])
    assert proxy.taint_conflicts == 0 and "warning: actions:" not in agent.log


def test_a_blocked_eviction_is_given_up_and_needs_no_turn_to_taint(cluster, host, deploy, scratch):
    nvidia = Nvidia(host)
    others_lease("taint-0", datetime.now(UTC))
    actions = {"taint": "on", "evict": "on", "hold": "0s", "evict_timeout": "1s", "drain_timeout": "0s"}
    agent = deploy(actions=actions | {"command": "on", "program": ["/bin/touch", str(scratch / "ran")]}).ready()
    settles(lambda: cluster.counts(NVIDIA), (8, 8))
    pod = cluster.run_pod(NVIDIA, 8)
    kubectl("create", "poddisruptionbudget", "guard", f"--selector=pod={pod}", "--min-available=1")
    nvidia.set_uncorrectable(0, 1)
    until(lambda: {"GPUEvictionAbandoned", "GPUDraining"} <= dict(cluster.events()).keys())
    assert (cluster.taints(), holders(), (scratch / "ran").exists()) == ([], ["other"], False)

    agent.configure(**json.loads(agent.config.read_text().replace('"taint"', '"max_tainted_nodes": 2, "taint"')))
    settles(cluster.taints, [TAINT])
    cluster.delete_pods(pod)
    until((scratch / "ran").exists)


def test_a_dry_run_touches_nothing(cluster, host, deploy):
    nvidia = Nvidia(host)
    agent = deploy(actions={"taint": "dry-run", "evict": "dry-run", "hold": "0s"}).ready()
    settles(lambda: cluster.counts(NVIDIA), (8, 8))
    pod = cluster.run_pod(NVIDIA, 8)
    nvidia.set_uncorrectable(0, 1)
    settles(lambda: agent.series("gputend_actions_total", "action"), {"taint": 1, "evict": 1})
    assert f"dry run: would evict default/{pod} for ecc_uncorrectable" in agent.log
    assert (cluster.pod_names(), cluster.taints(), holders()) == ({pod}, [], [])


def holders():
    leases = json.loads(kubectl("get", "leases", "-o", "json"))["items"]
    return [lease["spec"].get("holderIdentity") for lease in leases]


def others_lease(name, renewed):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 600, "renewTime": f"{renewed:%Y-%m-%dT%H:%M:%S.%f}Z"}
    metadata = {"name": f"gputend-{name}", "labels": {"gputend/lease": "actions"}}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
    kubectl("apply", "-f", "-", stdin=json.dumps(lease))


def test_leases_cap_how_many_nodes_act_at_once(cluster, host, deploy, scratch):
    nvidia = Nvidia(host)

    def renewed(name):
        return kubectl("get", "lease", f"gputend-{name}", "-o", "jsonpath={.spec.renewTime}")

    for name in ("action-0", "action-1", "taint-0", "taint-1"):
        others_lease(name, datetime.now(UTC))
    command = {"command": "on", "program": ["/bin/touch", str(scratch / "ran")], "command_timeout": "3s"}
    agent = deploy(actions={"taint": "on", **command, "hold": "0s", "max_nodes": 2, "lease_duration": "3s"})
    nvidia.set_uncorrectable(0, 1)
    until(lambda: "waiting for a turn" in agent.problems().get("actions", ""))
    settles(lambda: cluster.counts(NVIDIA), (8, 7))
    assert (cluster.taints(), (scratch / "ran").exists()) == ([], False)

    for name in ("action-1", "taint-1"):  # Those nodes have gone without giving their turns back.
        others_lease(name, datetime(2020, 1, 1))
    settles(
        lambda: (cluster.taints(), (scratch / "ran").exists(), holders()), ([TAINT], True, ["other", cluster.name] * 2)
    )

    # The taint's turn is kept; the command's, which is over, is left to run out.
    acted = renewed("action-1")
    for _ in range(2):
        until(lambda before=renewed("taint-1"): renewed("taint-1") > before)  # noqa: B008
    assert renewed("action-1") == acted

    # Turning the action off takes the taint away, after a restart too.
    agent.kill()
    agent.configure()
    agent.start()
    settles(cluster.taints, [])


def test_an_xid_48_beside_seven_busy_gpus_is_repaired_by_itself(cluster, host, deploy):
    nvidia = Nvidia(host).allow_resets()
    others_lease("action-0", datetime.now(UTC))
    actions = {"repair": "on", "evict": "on", "hold": "0s", "repair_attempts": 1}
    agent = deploy(actions=actions, tests=BRIEF).ready()
    settles(lambda: cluster.counts(NVIDIA), (8, 8))
    spared, doomed = cluster.run_pod(NVIDIA, 7), cluster.run_pod(NVIDIA)
    (bad,) = until(lambda: [gpu["index"] for gpu in agent.status()["gpus"] if doomed in str(gpu["workloads"])])
    before = kubectl("get", "pod", spared, "-o", "jsonpath={.status.containerStatuses}")

    nvidia.set_uncorrectable(bad, 1)
    nvidia.signal(bad, 48)
    until(lambda: "waiting for a turn" in agent.problems().get("actions", ""))
    assert (cluster.pod_names(), nvidia.resets()) == ({spared, doomed}, [])
    others_lease("action-0", datetime(2020, 1, 1))
    settles(lambda: history(agent, "repair"), [(bad, "pass")], 120)
    settles(lambda: (cluster.counts(NVIDIA), cluster.pod_names()), ((8, 8), {spared}))
    assert (nvidia.resets(), history(agent, "test")) == ([[bad]], [(bad, "pass")])
    assert kubectl("get", "pod", spared, "-o", "jsonpath={.status.containerStatuses}") == before
    until(lambda: dict(cluster.events()).keys() >= {"GPUPodEvicted", "GPUTested", "GPURepairEnded"})

    # The card has used up its budget, so a second fault leaves it out, and an event says why.
    assert "GPURepairRefused" not in dict(cluster.events())
    nvidia.set_uncorrectable(bad, 1)
    nvidia.signal(bad, 48)
    assert f"GPU {bad} (it has had 1 repair in 7d" in until(lambda: dict(cluster.events()).get("GPURepairRefused"))
    settles(lambda: cluster.counts(NVIDIA), (8, 7))
    assert nvidia.resets() == [[bad]]


def test_a_test_keeps_pods_off_its_gpu_without_a_warning(cluster, host, deploy):
    nvidia = Nvidia(host, ["t4"] * 2)
    nvidia.install_cuda()
    nvidia.set(0, runtime="hang")
    agent = deploy(actions={"taint": "on"}, tests={**BRIEF, "new_card": "quick"}).ready(2)
    settles(lambda: (cluster.counts(NVIDIA), cluster.condition()["status"]), ((2, 0), "True"))
    nvidia.set(0, runtime=None)
    settles(lambda: (cluster.counts(NVIDIA), set(dict(cluster.events()))), ((2, 2), {"GPUTested"}))
    assert (cluster.taints(), history(agent, "test")) == ([], [(0, "pass"), (1, "pass")])
