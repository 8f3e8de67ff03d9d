"""Pods on metrics, and the labels that describe a node, with a real kubelet and API server."""

from harness import settles, until, write
from harness.amd import Amd
from harness.nvidia import Nvidia

NVIDIA = "nvidia.com/gpu"


def labelled(cluster, prefix):
    return {key.removeprefix(prefix): value for key, value in cluster.labels().items() if key.startswith(prefix)}


def test_beside_another_plugin_a_pods_name_is_on_its_gpus_series_and_leaves_with_it(cluster, host, deploy, serve):
    Nvidia(host, ["h100"] * 2)
    plugin = deploy(name="plugin", kubernetes={"vendor_labels": False})
    settles(cluster.offered, {NVIDIA: 2})
    pod = cluster.run_pod(NVIDIA)
    agent = serve("--metrics-only")
    settles(lambda: agent.series("DCGM_FI_DEV_GPU_TEMP", "pod"), {pod: 40, None: 41})
    until(lambda: agent.series("gputend_gpu_workload_busy_seconds_total", "pod")[pod] > 0)
    assert (agent.problems(), plugin.problems(), labelled(cluster, "nvidia.com/")) == ({}, {}, {})
    cluster.delete_pods(pod)
    until(lambda: pod not in agent.request("GET", "/metrics")[1])


def test_a_mixed_node_has_the_labels_of_both_vendors_labellers_and_counts_by_model(cluster, host, deploy):
    """NVIDIA/k8s-device-plugin 935 and 731."""
    nvidia, amd = Nvidia(host, ["t400", "a100", "h100", "h100"]), Amd(host, 2)
    nvidia.set(1, name=" (Odd) name/with, €" + "x" * 60 + "-")
    nvidia.set(2, fabric="3 0 7 171")
    write(host.root / "sys/class/dmi/id/product_name", "PowerEdge XE9680 (2)")
    for index in (0, 1):
        amd.repartition(index, 1, "spx_nps1")
    agent = deploy(exclude=[{"model": "*T400*"}], pools=[{"match": {"model": "*H100*"}, "replicas": 3}])
    versions = {"full": "550.163.01", "major": "550", "minor": "163", "revision": "01"}
    described = {
        **{"gpu.product": "NVIDIA-H100-80GB-HBM3-SHARED", "gpu.count": "2", "gpu.memory": "81559"},
        **{"gpu.compute.major": "9", "gpu.compute.minor": "0", "gpu.family": "hopper", "gpu.mode": "compute"},
        **{"gpu.replicas": "3", "gpu.sharing-strategy": "time-slicing", "gpu.machine": "PowerEdge-XE9680-2"},
        **{"gpu.clique": "ab000000-0000-0000-0000-000000000000.7", "mig.capable": "true", "mps.capable": "false"},
        **{f"cuda.driver-version.{part}": value for part, value in versions.items()},
        **{"cuda.driver.major": "550", "cuda.driver.minor": "163", "cuda.driver.rev": "01", "vgpu.present": "false"},
        **{"cuda.runtime-version.full": "12.4", "cuda.runtime-version.major": "12", "cuda.runtime-version.minor": "4"},
        **{"cuda.runtime.major": "12", "cuda.runtime.minor": "4"},
    }
    settles(lambda: labelled(cluster, "nvidia.com/"), described)
    assert labelled(cluster, "gputend/model.") == {
        **{"NVIDIA-H100-80GB-HBM3": "2", "AMD-Instinct-MI300X-OAM": "2"},
        "-Odd-namewith-" + "x" * 43: "1",
    }
    traits = {"device-id": "74a1", "product-name": "AMD_Instinct_MI300X_OAM", "vram": "192G", "family": "AI"}
    traits |= {"simd-count": "1216", "cu-count": "304"}
    assert labelled(cluster, "beta.amd.com/gpu.") == traits | {f"{key}.{value}": "2" for key, value in traits.items()}
    assert labelled(cluster, "amd.com/gpu.").items() >= {**traits, "compute-memory-partition": "spx_nps1"}.items()

    agent.run("inject", "--gpu", nvidia.uuids[2], "--lost")
    amd.repartition(1, 8, "cpx_nps4")
    until(lambda: labelled(cluster, "amd.com/gpu.").items() >= {"cu-count.304": "1", "cu-count.38": "8"}.items())
    until(lambda: not {"cu-count", "compute-memory-partition"} & labelled(cluster, "amd.com/gpu.").keys())
    assert (labelled(cluster, "nvidia.com/"), "node" in agent.problems()) == (described, False)


def test_mig_labels_follow_the_strategy_and_the_layout(cluster, host, deploy):
    nvidia = Nvidia(host, ["h100"] * 2)
    for index in (0, 1):
        nvidia.partition(index, 3, 3)
    deploy(mig_strategy="single")
    device = {"product": "NVIDIA-H100-80GB-HBM3-MIG-3g.40gb", "count": "4", "memory": "40192", "slices.gi": "3"}
    device |= {"slices.ci": "3", "multiprocessors": "48", "engines.copy": "3", "engines.jpeg": "0"}
    until(lambda: labelled(cluster, "nvidia.com/gpu.").items() >= device.items())
    nvidia.partition(1, 1)
    until(lambda: labelled(cluster, "nvidia.com/mig-").items() >= {"3g.40gb.count": "2", "1g.10gb.count": "1"}.items())
    assert labelled(cluster, "nvidia.com/gpu.")["product"] == "NVIDIA-H100-80GB-HBM3"
