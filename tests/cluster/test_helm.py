"""The chart and the image, with a real helm, kubelet and Prometheus. NVIDIA's libraries on the host are fakes."""

import json
import os
import shutil

import pytest
import yaml

from harness import ROOT, settles, until, write
from harness.agent import AS_SHIPPED
from harness.amd import Amd
from harness.cluster import kubectl
from harness.host import gputend
from harness.maintenance import BRIEF
from harness.nvidia import VERSION, Nvidia
from harness.prometheus import prometheus
from harness.release import (
    CHART_SOURCE,
    NAMESPACE,
    Release,
    create,
    get,
    load_image,
    mounted,
    pack_chart,
    refusal,
    resource_slice,
)
from harness.rocm import load_rocm_image

NVIDIA = "nvidia.com/gpu"
GPU_NODE = "gputend/gpu.present"
CDI = {"kubernetes": {"device_list_strategy": "cdi-cri"}}  # The lab has no NVIDIA runtime.
MONITORING = ROOT / "packaging/monitoring"


@pytest.fixture(scope="module")
def chart(lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    assert load_image(directory).stat().st_size < 30_000_000
    return pack_chart(directory)


@pytest.fixture
def release(cluster, chart, scratch):
    made = Release(chart, scratch)
    kubectl("label", "node", cluster.name, f"{GPU_NODE}=true")
    yield made
    made.close()


@pytest.fixture
def nvidia(cluster, host, release):
    """Eight GPUs, with their libraries in the fake host's driver root."""
    fake = Nvidia(host, installed=False)
    fake.install("usr/lib64")
    fake.install_cuda()
    cluster.provide_device_nodes(host)
    release.mount(fake.state_file.parent)
    release.values["extraEnv"] = [{"name": "FAKE_NVML_STATE", "value": str(fake.state_file)}]
    return fake


@pytest.fixture
def host_driver(host, nvidia):
    """The same, installed where the lab's node would have a driver of its own."""
    shutil.copytree("/usr/lib64", host.driver_root / "usr/lib64", symlinks=True, dirs_exist_ok=True)
    with mounted(host.driver_root / "usr/lib64", "/usr/lib64"):
        yield nvidia


def with_exec_plugin(scratch):
    """The lab's kubeconfig, but with its token from a program, as on EKS and GKE."""
    config = yaml.safe_load(kubectl("config", "view", "--raw", "--flatten"))
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]}
    plugin = {"command": "printenv", "args": ["ANSWER"], "env": [{"name": "ANSWER", "value": json.dumps(answer)}]}
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "interactiveMode": "Never", **plugin}}
    write(file := scratch / "kubeconfig", yaml.safe_dump(config))
    kubectl("--kubeconfig", file, "get", "nodes")
    return file


def test_one_install_gives_pods_gpus_and_prometheus_their_metrics(cluster, release, host_driver, scratch, monkeypatch):
    kubectl("label", "node", cluster.name, f"{GPU_NODE}=false", "--overwrite")
    release.apply(config={**CDI, "metrics": {"pod_labels": ["pod"]}})
    status = until(
        lambda: (found := get("daemonset", "gputend", "-n", NAMESPACE)["status"]).get("observedGeneration") and found
    )
    assert status["desiredNumberScheduled"] == 0
    kubectl("label", "node", cluster.name, "feature.node.kubernetes.io/pci-10de.present=true")
    agent = release.agent()
    kubectl(
        "label", "node", cluster.name, f"{GPU_NODE}=true", "feature.node.kubernetes.io/pci-10de.present-", "--overwrite"
    )
    assert (agent["spec"]["serviceAccountName"], agent["spec"]["priority"]) == ("gputend", 2_000_001_000)
    assert agent["metadata"]["annotations"].items() >= {"prometheus.io/scrape": "true"}.items()
    settles(lambda: (cluster.counts(NVIDIA), cluster.condition()["status"]), ((8, 8), "True"))
    assert cluster.labels()["nvidia.com/gpu.product"] == "NVIDIA-H100-80GB-HBM3"

    # The paths that the agent hands out are the host's, not its own container's.
    pod = cluster.run_pod(NVIDIA)
    seen = cluster.shell(pod, "ls /dev/nvidia[0-9] /usr/lib64/libcuda.so.1")
    assert (len(seen), seen[1]) == (2, "/usr/lib64/libcuda.so.1")

    (job,) = yaml.safe_load((CHART_SOURCE / "examples/scrape-config.yaml").read_text())
    job["scrape_interval"] = "1s"
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = os.environ["KUBECONFIG"]
    monkeypatch.setenv("PATH", f"{cluster.lab}/bin:{os.environ['PATH']}")
    with prometheus(scratch, [job]) as query:
        assert "libcuda.so.1.\nmemory: pass" in release.helm("test", "--logs")
        for index in range(8):
            host_driver.set(index, bad_bit=64)
        assert "came back wrong" in release.helm("test", "--logs", succeeds=False)

        for counts, allocatable in ((1, 7), (0, 8)):
            drill = {"ID": "7", "Fields": ["GPU_ECC_UNCORRECT_SEM"], "Counts": [counts]}
            release.exec("sh", "-c", f"cat >/tmp/ecc.json <<END\n{json.dumps(drill)}\nEND")
            release.exec("metricsclient", "-ecc-file-path", "/tmp/ecc.json")
            settles(lambda: cluster.counts(NVIDIA), (8, allocatable))

        settles(lambda: query("sum by (instance) (gputend_gpu_healthy)", "instance"), {cluster.name: "8"})
        settles(lambda: query("gputend_gpu_workload", "pod"), {pod: "1"})
        settles(lambda: query(f'gputend_gpu_workload{{label_pod="{pod}"}}', "pod"), {pod: "1"})

    [row] = json.loads(gputend("fleet", "--kubernetes", "--json").stdout)["nodes"]
    assert (row["node"], row["address"]) == (cluster.name, f"{NAMESPACE}/{agent['metadata']['name']}")
    assert (row["gpus"], row["usable"], row["free"]) == (8, 8, 7)
    assert gputend("fleet", "--kubernetes", "--kubeconfig", with_exec_plugin(scratch)).stdout.count(cluster.name) == 1
    [job] = json.loads(release.exec("gputend", "jobs", "--json", "--job", f"default/{pod}"))["jobs"]
    assert (job["kind"], job["state"], len(job["gpus"])) == ("pod", "running", 1)

    # Among them would be a kernel log that cannot be opened, and any request that the role or the policy refuses.
    settles(lambda: [reason for reason, _ in cluster.events()], ["GPUFaultOver", "GPUUnhealthy"])
    assert release.status()["problems"] == []
    assert f"GLIBC_TUNABLES={AS_SHIPPED['GLIBC_TUNABLES']}" in release.exec("env").split()
    assert int(release.exec("grep", "-c", "BEGIN CERTIFICATE", "/etc/ssl/certs/ca-certificates.crt")) > 100
    assert release.exec("/usr/bin/busybox", "nsenter", "-t", "1", "-m", "--", "/usr/bin/perl", "-e", "print 1") == "1"
    assert "the kubelet has 8 healthy" in release.exec("sh", "-c", "gputend doctor --host-root=/proc/1/root; true")


def test_an_upgrade_keeps_pods_and_faults_and_an_uninstall_leaves_nothing(cluster, release, host_driver):
    kubectl("label", "node", cluster.name, "nvidia.com/gpu.count=theirs")
    kubectl("taint", "node", cluster.name, "theirs=1:PreferNoSchedule")
    release.apply("--set", "config.actions.taint=true", config=CDI)
    first = release.agent()["metadata"]["name"]
    settles(lambda: cluster.counts(NVIDIA), (8, 8))
    pod = cluster.run_pod(NVIDIA)
    running = cluster.pod(pod)["status"]["containerStatuses"]

    # The driver forgets the event, so only the state on the host can tell the next agent of it.
    host_driver.signal(7, 119)
    faults = until(lambda: release.status()["gpus"][7]["faults"])
    host_driver.set(7, events=None)
    settles(lambda: (cluster.counts(NVIDIA), cluster.taints()), ((8, 7), ["gputend/unhealthy", "theirs"]))

    release.apply(config={**CDI, "interval": "500ms", "actions": {"taint": "on"}})
    release.agent(other_than=first)
    settles(lambda: [entry["usable"] for entry in release.status()["resources"]], [7])
    settles(lambda: cluster.counts(NVIDIA), (8, 7))
    assert release.status()["gpus"][7]["faults"] == faults
    assert cluster.pod(pod)["status"]["containerStatuses"] == running
    assert get("leases", "-n", NAMESPACE)["items"] and "gputend/gpu.7.state" in cluster.labels()
    assert cluster.node()["metadata"]["annotations"]["gputend/release"] == f"{NAMESPACE}/gputend"

    release.helm("uninstall")
    settles(release.agents, [])
    node = cluster.node()
    assert (cluster.labels(), cluster.taints()) == ({GPU_NODE: "true", "nvidia.com/gpu.count": "theirs"}, ["theirs"])
    assert "GPUHealthy" not in json.dumps(node["status"]) and "gputend/" not in json.dumps(
        node["metadata"]["annotations"]
    )
    assert get("leases", "-n", NAMESPACE)["items"] == []
    assert get("clusterroles,clusterrolebindings,jobs", "-A", "-l", "app.kubernetes.io/name=gputend")["items"] == []
    assert cluster.pod(pod)["status"]["containerStatuses"] == running


def test_an_agents_token_changes_only_what_is_ours_on_its_own_node(cluster, release, request):
    release.apply(simulate="hgx-h100", config={"actions": {"taint": "on"}})
    assert "privileged" not in release.agent()["spec"]["containers"][0]["securityContext"]
    create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}})
    request.addfinalizer(lambda: kubectl("delete", "node", "other"))

    token, own = release.token(), cluster.name

    def patch(change, target=own):
        return refusal(token, "PATCH", f"/api/v1/nodes/{target}", change)

    def label(key):
        return {"metadata": {"labels": {key: "changed"}}}

    def taint(key, effect="NoSchedule"):
        return {"spec": {"taints": [{"key": key, "effect": effect}]}}

    def condition(kind):
        return {"status": {"conditions": [{"type": kind, "status": "False"}]}}

    def lease(name, holder):
        made = {"metadata": {"name": name}, "spec": {"holderIdentity": holder}}
        return refusal(token, "POST", f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases", made)

    def event(node, kind="Node"):
        subject = {"kind": kind, "name": node, "namespace": "default" if kind == "Pod" else ""}
        made = {
            "metadata": {"name": "told"},
            "involvedObject": subject,
            "source": {"component": "gputend", "host": node},
        }
        return refusal(token, "POST", "/api/v1/namespaces/default/events", made)

    status = f"{own}/status"
    until(lambda: "only its own Node" in patch(label("gputend/x"), "other"))
    allowed = [
        patch(label("gputend/x")),
        patch(taint("gputend/unhealthy")),
        patch(condition("GPUHealthy"), status),
    ]
    assert [*allowed, lease("gputend-taint-0", own), event(own), event(own, "Pod")] == [""] * 6
    unbound = kubectl("create", "token", "gputend", "-n", NAMESPACE).strip()
    for complaint, expected in (
        (patch(condition("GPUHealthy"), "other/status"), "only its own Node"),
        (patch(label("node-role.kubernetes.io/control-plane")), "only labels that describe GPUs"),
        (patch(label("nvidia.com/gpu.deploy.driver"), status), "only labels that describe GPUs"),
        (patch({"metadata": {"labels": {"kubernetes.io/os": None}}}), "only labels that describe GPUs"),
        (patch(label(GPU_NODE)), "somebody else wrote"),
        (patch({"metadata": {"labels": {GPU_NODE: None}}}, status), "somebody else wrote"),
        (patch({"metadata": {"annotations": {"gputend/labels": "kubernetes.io/os"}}}), "somebody else wrote"),
        (patch({"metadata": {"annotations": {"theirs": "1"}}}), "only its own annotation"),
        (patch(taint("theirs")), "only its own taint"),
        (patch(taint("gputend/unhealthy", "NoExecute")), "only its own taint"),
        (patch({"spec": {"unschedulable": True}}), "only its own taint"),
        (patch(condition("Ready"), status), "only its own condition"),
        (patch({"status": {"capacity": {"cpu": "999"}}}, status), "only its own condition"),
        (lease("gputend-taint-0", "other"), "only its own Leases"),
        (lease("kube-scheduler", own), "only its own Leases"),
        (event("other"), "only of its own Node"),
        (event("other", "Pod"), "in its own name"),
        (refusal(token, "GET", "/api/v1/pods"), "cannot list resource"),
        (refusal(unbound, "PATCH", f"/api/v1/nodes/{own}", label("gputend/x")), "the token of a pod on a node"),
    ):
        assert expected in complaint


def test_mode_dra_serves_claims_and_its_slices_go_with_it(cluster, release, host_driver):
    def devices():
        return [len(found["spec"]["devices"]) for found in get("resourceslices")["items"]]

    kubectl("label", "node", cluster.name, "gputend/profile=New_Nodes")
    release.apply(profiles={"New_Nodes": {"mode": "dra"}})
    assert release.agent()["metadata"]["labels"]["gputend/profile"] == "New_Nodes"
    release.apply(mode="dra", profiles={})
    kubectl("label", "node", cluster.name, "gputend/profile-")
    until(lambda: "gputend/profile" not in release.agent()["metadata"]["labels"])
    settles(devices, [8])
    assert "The GPU passed every check." in release.helm("test", "--logs")
    release.exec("gputend", "inject", "--gpu=7", "--lost")
    settles(devices, [7])
    assert (release.status()["problems"], cluster.offered()) == ([], {})

    token, slices = release.token(), "/apis/resource.k8s.io/v1/resourceslices"
    assert refusal(token, "POST", slices, resource_slice("own", "gpu.gputend", cluster.name)) == ""
    assert "its own driver" in refusal(token, "POST", slices, resource_slice("own", "gpu.nvidia.com", cluster.name))
    create(resource_slice("far", "gpu.gputend", "other"))
    assert "its own node" in refusal(token, "DELETE", f"{slices}/far")

    # The kubelet would in time remove this node's slice, but not that of another.
    kubectl("delete", "pod", "-n", NAMESPACE, "gputend-test")
    release.helm("uninstall")
    assert get("resourceslices,deviceclasses")["items"] == []


def test_the_test_pod_opens_an_amd_gpu(cluster, host, release):
    Amd(host, 2)
    cluster.provide_device_nodes(host)
    release.mount(host.root)
    release.apply(extraArgs=[f"--host-root={host.root}"], test={"resource": "amd.com/gpu"})
    assert "Opened an AMD GPU" in release.helm("test", "--logs")

    # The policy lets AMD's labels come and go.
    state = "metricsexporter.amd.com.gpu.1.state"
    release.exec("gputend", "inject", "--gpu=1", "--lost")
    until(lambda: {state, "amd.com/gpu.family", "beta.amd.com/gpu.family"} <= cluster.labels().keys())
    release.exec("gputend", "clear", "--gpu=1")
    until(lambda: state not in cluster.labels())


def test_with_rocm_the_test_pod_tests_an_amd_gpu(cluster, host, release, scratch):
    amd = Amd(host, 2)
    cluster.provide_device_nodes(host)
    release.mount(host.root)
    test = {"resource": "amd.com/gpu", "rocmImage": load_rocm_image(scratch / "image", release, amd.install_hip())}
    release.apply(extraArgs=[f"--host-root={host.root}"], test=test)
    assert "bf16: pass" in release.helm("test", "--logs")
    amd.install_hip(gpu0={"runtime": "ecc"})
    assert "failed with hipErrorECC" in release.helm("test", "--logs", succeeds=False)


def test_the_agents_pod_repairs_a_gpu_and_asks_kured_for_a_reboot(cluster, release, host_driver, scratch):
    nvidia = host_driver.allow_resets()
    (driver := scratch / "host/run/nvidia/driver/run/nvidia-persistenced").mkdir(parents=True)
    write(driver / "socket", b"")
    actions = {"reboot": "on", "reboot_file": str(scratch / "kured/reboot-required")}
    config = {**CDI, "interval": "100ms", "tests": BRIEF, "actions": actions}
    with mounted(nvidia.host.driver_root, "/run/nvidia/driver"):
        # Without the fake host's PCI devices, the agent would open every GPU to learn its address.
        for part in ("sys/bus/pci", "sys/devices"):
            release.mount(nvidia.host.root / part, at=f"/host/{part}")
        release.apply("--values", CHART_SOURCE / "values-gpu-operator.yaml", config=config)
        settles(lambda: cluster.counts(NVIDIA), (8, 8))
        nvidia.set_uncorrectable(3, 1)
        settles(lambda: cluster.counts(NVIDIA), (8, 7))
        assert "back in service" in release.exec("gputend", "repair", "--gpu", "3")
        assert (nvidia.resets(), nvidia.settings(3)) == ([[3]], [1, 3, 500_000])
        assert release.exec("sh", "-c", "ls -L /var/run/nvidia-persistenced/socket")
        settles(lambda: cluster.counts(NVIDIA), (8, 8))

        nvidia.set(3, bad_bit=64)
        release.exec("sh", "-c", "gputend repair --gpu 3 >/dev/null 2>&1 &")
        until((scratch / "kured/reboot-required").exists)


def test_the_operators_next_driver_is_found(cluster, host, release, nvidia, scratch):
    def operator_sets(value):
        kubectl("label", "node", cluster.name, f"nvidia.com/gpu.deploy.device-plugin={value}", "--overwrite")

    def loaded():
        return release.exec("sh", "-c", "cat /proc/[0-9]*/maps | grep -c libnvidia-ml; true") != "0\n"

    def version():
        return release.status()["drivers"][0]["version"]

    operator_sets("true")
    release.apply("--values", CHART_SOURCE / "values-gpu-operator.yaml", config={**CDI, "interval": "100ms"})
    agent = release.agent()["metadata"]["name"]  # Before there is a driver.
    with mounted(host.driver_root, "/run/nvidia/driver"):
        settles(lambda: (cluster.counts(NVIDIA), loaded()), ((8, 8), True))
        settles(lambda: cluster.labels().get("nvidia.com/mig.strategy"), "single")
        with open("/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json") as spec:
            assert f'"/run/nvidia/driver/usr/lib64/libcuda.so.{VERSION}"' in spec.read()
        operator_sets("paused-for-driver-upgrade")
        settles(lambda: (cluster.counts(NVIDIA), loaded()), ((8, 0), False))

    shutil.move(host.driver_root, scratch / "next")
    nvidia.set_driver(version="580.65.06")
    with mounted(scratch / "next", "/run/nvidia/driver"):
        operator_sets("true")
        settles(lambda: (cluster.counts(NVIDIA), version()), ((8, 8), "580.65.06"))
    pod = release.agent()
    assert (pod["metadata"]["name"], pod["status"]["containerStatuses"][0]["restartCount"]) == (agent, 0)


@pytest.fixture
def prometheus_operators_crds():
    """Their names only: the Operator is not here, and neither are its schemas."""
    plurals = {"ServiceMonitor": "servicemonitors", "PrometheusRule": "prometheusrules", "Prometheus": "prometheuses"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = [f"{plural}.monitoring.coreos.com" for plural in plurals.values()]
    for (kind, plural), name in zip(plurals.items(), names, strict=True):
        spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        create({**kind, "metadata": {"name": name}, "spec": spec})
    kubectl("wait", "--for=condition=Established", "crd", *names)
    yield
    kubectl("delete", "crd", *names)


def test_metrics_only_joins_the_prometheus_that_is_there(cluster, prometheus_operators_crds, release):
    selectors = {
        "serviceMonitorSelector": {"matchLabels": {"release": "watch"}},
        "ruleSelector": {"matchLabels": {"team": "ops"}},
    }
    until(lambda: kubectl("get", "prometheuses", "-o", "json"))
    create(
        {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "Prometheus",
            "metadata": {"name": "theirs"},
            "spec": selectors,
        }
    )
    release.apply(mode="metrics-only", simulate="mi300x")
    agent = release.agent()
    assert "prometheus.io/scrape" not in agent["metadata"].get("annotations", {})

    (monitor,) = get("servicemonitors", "-A", "-l", "release=watch")["items"]
    (endpoint,) = monitor["spec"]["endpoints"]
    selector = ",".join(f"{key}={value}" for key, value in monitor["spec"]["selector"]["matchLabels"].items())

    def targets():
        slices = get("endpointslices", "-n", NAMESPACE, "-l", selector)["items"]
        return [(s["endpoints"][0]["addresses"], s["ports"][0]["name"]) for s in slices if s["endpoints"]]

    settles(targets, [([agent["status"]["podIP"]], endpoint["port"])])
    assert endpoint["honorLabels"] is True

    (rules,) = get("prometheusrules", "-A", "-l", "team=ops")["items"]
    assert rules["spec"] == yaml.safe_load((MONITORING / "rules.yaml").read_text())
    maps = get("configmaps", "-A", "-l", "grafana_dashboard=1")["items"]
    dashboards = {name: json.loads(text) for found in maps for name, text in found["data"].items()}
    assert dashboards == {file.name: json.loads(file.read_text()) for file in (MONITORING / "dashboards").iterdir()}

    settles(lambda: (len(release.status()["gpus"]), release.status()["problems"]), (8, []))
    assert (cluster.offered(), cluster.labels()) == ({}, {GPU_NODE: "true"})
    assert "cannot patch resource" in refusal(release.token(), "PATCH", f"/api/v1/nodes/{cluster.name}", {"spec": {}})
