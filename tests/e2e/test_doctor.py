"""`shapes` and `doctor`, without a cluster."""

import json

import pytest

from harness import write
from harness.host import gputend
from harness.machine import CLOUD_FILE, add_numa_nodes, nccl_xml
from harness.nvidia import VERSION_MISMATCH, Nvidia

KUBELET = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
STATIC = KUBELET + "cpuManagerPolicy: static\ntopologyManagerPolicy: best-effort"


STRICT = '\ncpuManagerPolicyOptions: {strict-cpu-reservation: "true"}'


def eight_nodes(host):
    nvidia = Nvidia(host)
    add_numa_nodes(host, *(f"{16 * node}-{16 * node + 15}" for node in range(8)))
    for node, address in enumerate(nvidia.addresses):
        write(host.root / "sys/bus/pci/devices" / address / "numa_node", node)


def doctor(host, check, *options):
    result = host.run("doctor", "--json", *options, expect=None)
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == any(finding["level"] == "problem" for finding in findings)
    assert all(finding["fix"] for finding in findings if finding["level"] == "problem")
    return [(finding["level"], finding["text"]) for finding in findings if finding["check"] == check]


def test_shapes_pair_each_gpu_count_with_as_many_nodes_of_cpus(host):
    eight_nodes(host)
    shapes = json.loads(host.run("shapes", "--json").stdout)["shapes"]
    assert [(s["gpus"], s["min_cpus"], s["max_cpus"], s["single_numa_node"]) for s in shapes] == [
        (gpus, 16 * gpus - 15, 16 * gpus, gpus == 1) for gpus in range(1, 9)
    ]
    rows = [line.split()[1:4] for line in host.run("shapes", "--reserved-cpus", "0,16").stdout.splitlines()]
    assert ["2", "17-32", "2"] in rows and ["7", "97-111", "7"] in rows and ["8", "113-126", "8"] in rows
    amounts = '{cpu: "17", memory: 16Gi, nvidia.com/gpu: 2}'
    assert f"requests: {amounts}\n        limits: {amounts}" in host.run("shapes", "--count", 2).stdout


def test_shapes_of_saved_matrices(captures):
    assert "3-4    33-64" in gputend("shapes", "--from", captures / "topo/dgx-a100-nps4-12mlx.txt").stdout
    assert "5-8    25-48" in gputend("shapes", "--from", captures / "topo/v100-cubemesh-mlx-spaces.txt").stdout
    unknown = gputend("shapes", "--from", captures / "topo/h100-8gpu-empty-cpu-affinity.txt", expect=2)
    assert "not known which CPUs are near GPU 0" in unknown.stderr


def test_a_sound_machine_has_no_problem_and_a_broken_driver_has_its_fix(host):
    nvidia = Nvidia(host)
    assert host.run("doctor").stdout.endswith("\nNo problems.\n")
    nvidia.set_driver(fail=VERSION_MISMATCH)
    assert "fix: reboot, so that the kernel module" in host.run("doctor", expect=1).stdout


@pytest.mark.parametrize(
    ("config", "state", "problems"),
    [
        (STATIC, {"policyName": "static", "defaultCpuSet": "0-6", "entries": {"uid": {"main": "7"}}}, []),
        (KUBELET, {"policyName": "none", "defaultCpuSet": ""}, ["cpu_manager", "topology_manager"]),
        (STATIC, {"policyName": "none", "defaultCpuSet": ""}, ["cpu_manager_state"]),
        (
            STATIC,
            {"policyName": "static", "defaultCpuSet": "0-6", "entries": {"uid": {"main": "9"}}},
            ["cpu_manager_state"],
        ),
        (STATIC, {"policyName": "static", "defaultCpuSet": "0-3"}, ["cpu_manager_state"]),
        (STATIC + STRICT, {"policyName": "static", "defaultCpuSet": "1-7"}, []),
        (STATIC.replace("t-e", "t_e"), {"policyName": "static", "defaultCpuSet": "0-7"}, ["topology_manager"]),
    ],
    ids=["sound", "no-policies", "policy-changed", "cpus-gone", "cpus-added", "strict-reservation", "misspelt"],
)
def test_the_policies_and_the_state_of_a_kubelet_that_is_down(host, config, state, problems):
    Nvidia(host, ["h100"])
    add_numa_nodes(host, "0-3", "4-7")
    write(host.root / "var/lib/kubelet/config.yaml", config)
    write(host.root / "var/lib/kubelet/cpu_manager_state", json.dumps(state))
    findings = json.loads(host.run("doctor", "--json", expect=1).stdout)["findings"]
    assert [finding["check"] for finding in findings if finding["level"] == "problem"] == ["registration", *problems]


@pytest.mark.parametrize(
    ("strategy", "settings", "level"),
    [
        ("envvar", 'default_runtime_name = "nvidia"', "ok"),
        ("envvar", '# default_runtime_name = "nvidia"\n[plugins.cri.containerd.runtimes."nvidia"]', "note"),
        ("envvar", "version = 2", "problem"),
        ("cdi-cri", "version = 2\r\n  enable_cdi=true\r", "ok"),
        ("cdi-cri", "version = 3", "ok"),
        ("cdi-cri", "version = 2\nenable_cdi = false", "problem"),
    ],
)
def test_the_container_runtime_must_suit_the_strategy(host, strategy, settings, level):
    Nvidia(host, ["h100"])
    write(host.root / "var/lib/kubelet/config.yaml", STATIC)
    write(host.root / "etc/containerd/config.toml", settings)
    host.environment["DEVICE_LIST_STRATEGY"] = strategy
    assert doctor(host, "runtime")[0][0] == level


def test_dra_needs_cdi_and_the_uvm_module_but_not_nvidias_runtime(host, scratch):
    Nvidia(host, ["h100"])
    write(host.root / "var/lib/kubelet/config.yaml", STATIC)
    write(host.root / "run/cdi/management.nvidia.com-gpu.yaml", "")
    write(host.root / "etc/containerd/config.toml", "version = 3")
    assert "the GPU Operator has set up CDI" in doctor(host, "runtime")[1][1]
    write(scratch / "config.yaml", "pools: [{via: dra}]")
    assert doctor(host, "runtime", "--config", scratch / "config.yaml") == [("ok", "containerd has CDI on")]
    (host.root / "dev/nvidia-uvm").unlink()
    assert "no /dev/nvidia-uvm" in doctor(host, "runtime", "--config", scratch / "config.yaml")[1][1]


def test_an_nccl_file_must_be_readable_and_of_this_machine(host):
    nvidia = Nvidia(host, ["h100"] * 2)
    file = host.root / CLOUD_FILE[1:]
    write(file, nccl_xml([nvidia.addresses]))
    assert doctor(host, "nccl") == [("ok", f"{CLOUD_FILE} places 2 of 2 GPUs")]
    add_numa_nodes(host, "0-7")
    write(file, nccl_xml([nvidia.addresses[:1]], [nvidia.addresses[1:]]))
    assert "NUMA nodes that the kernel lacks" in doctor(host, "nccl")[0][1]
    assert "NUMA nodes that the kernel lacks" in host.run("shapes", expect=2).stderr
    write(file, nccl_xml([["0009:00:00.0"]]))
    assert doctor(host, "nccl") == [("problem", f"{CLOUD_FILE} places 0 of 2 GPUs")]
    file.unlink()
    file.mkdir()
    assert doctor(host, "nccl") == [("problem", f"cannot read {CLOUD_FILE}: it is not a file")]


@pytest.mark.release_build
def test_compute_tests_each_free_gpu(host):
    nvidia = Nvidia(host)
    assert "cannot load CUDA" in doctor(host, "compute", "--compute")[0][1]
    loaded = nvidia.install_cuda()
    for index, behaviour in enumerate(["", "", "idle", "ecc", "crash"]):
        nvidia.set(index, runtime=behaviour, graphics_processes="7 1")
    nvidia.set(1, bad_bit=64)
    nvidia.set(5, compute_processes="4242 1")
    nvidia.set_uncorrectable(6, 1)
    (mig,) = nvidia.partition(7, 3)
    findings = sorted(doctor(host, "compute", "--compute"), key=lambda finding: finding[1])
    assert [(level, text.split(";")[0]) for level, text in findings] == [
        ("ok", "GPU 0 passed 7 checks"),
        ("problem", "GPU 1: memory: 1 of 4864 cells of 16 bytes came back wrong"),
        ("problem", "GPU 2: memory: 1024 of 1024 threads have left no result"),
        ("problem", "GPU 3: memory: running a kernel failed with CUDA_ERROR_ECC_UNCORRECTABLE (214)"),
        ("problem", "GPU 4: memory: the test was killed by SIGKILL"),
        ("note", "GPU 5 was not tested: process 4242 is using it"),
        ("note", "GPU 6 was not tested: it is withdrawn"),
        ("ok", "GPU 7 passed 7 checks"),
    ]
    assert set(loaded()) == {*nvidia.uuids[:5], mig}


def test_compute_leaves_most_memory_to_a_job_that_comes_meanwhile(host):
    nvidia = Nvidia(host, ["h100"])
    nvidia.install_cuda()
    nvidia.set(0, runtime="refuse", free_bytes=80 << 30)
    ((_, text),) = doctor(host, "compute", "--compute")
    assert text.endswith("three quarters of its 256 MiB of free memory")


def test_compute_gives_up_on_a_gpu_that_hangs(host):
    nvidia = Nvidia(host, ["h100"])
    nvidia.install_cuda()
    nvidia.set(0, runtime="hang")
    ((level, text),) = doctor(host, "compute", "--compute", "--deadline", "1s")
    assert (level, text.split(": ")[-1]) == ("problem", "no result within 1s")


def test_a_drill_is_marked_as_one(serve):
    agent = serve("--simulate", "hgx-h100").ready()
    agent.run("inject", "--gpu", 3, "--lost")
    [(level, text)] = doctor(agent, "health")
    assert (level, text.split(": ")[:2]) == ("problem", ["GPU 3", "gpu_lost (injected)"])
