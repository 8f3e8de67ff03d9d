"""The amdgpu source, on captured trees and on synthetic ones."""

import itertools
import tarfile

import pytest

from harness import settles, until, write
from harness.agent import all_healthy_but
from harness.amd import GIB, Amd, gpu_metrics_1_7
from harness.host import gputend
from harness.nvidia import Nvidia

# Name: PCI id, address, VRAM bytes.
DRM = {
    "rx6900xt": ("73bf", "0000:0c:00.0", 17163091968),
    "rx7600s": ("7480", "0000:03:00.0", None),
    "rx7800xt": ("747e", "0000:03:00.0", None),
    "rx7900xtx": ("744c", "0000:03:00.0", None),
    "rx9070": ("7550", "0000:03:00.0", None),
    "vega56": ("687f", "0000:0b:00.0", 8573157376),
    "phoenix": ("15bf", "0000:64:00.0", 4294967296),
    "strixpoint": ("150e", "0000:c1:00.0", 536870912),
    "procfs-vega10": ("687f", "0000:09:00.0", 8573157376),
}
KFD = ["mi210-8gpu-2hives", "mi300x-8gpu-cpx-63", "mi308x-8gpu-cpx-32", "vega10-1gpu-plus-copied-node"]
TABLE_KEYS = (
    *("temperature_celsius", "hotspot_temperature_celsius", "memory_temperature_celsius", "utilization_ratio"),
    *("power_watts", "energy_joules_total", "core_clock_hertz", "memory_clock_hertz", "fan_speed_rpm"),
    *("pcie_link_width", "pcie_link_generation", "core_voltage_volts"),
)
TABLES = {
    "rx6900xt": (56, 59, 54, 0.03, 36, 17691682 / 65536, 500e6, 1000e6, 0, 16, 4, 0.775),
    "rx7600s": (53, 54, 60, 0, 1, None, 1200e6, 96e6, 0, 8, 4, 0),
    "rx7800xt": (24, 31, 48, 0.24, 32, None, 2011e6, 456e6, 868, 16, 4, 0.985),
    "rx9070": (48, 52, 72, 0.25, 49, None, 900e6, 1124e6, 1944, 16, 4, 0.79),
}


@pytest.fixture
def read(captures, host):
    def unpack_and_read(name):
        (archive,) = (captures / "amd").glob(f"*/{name}.tar.gz")
        with tarfile.open(archive) as tree:
            tree.extractall(host.root)
        gpus = host.status()["gpus"]
        assert {(gpu["vendor"], gpu["health"]) for gpu in gpus} == {("amd", "healthy")}
        return gpus

    return unpack_and_read


def of_partitions(gpus, key):
    return [[partition[key] for partition in gpu["partitions"]] for gpu in gpus]


def test_every_captured_tree_is_covered(captures):
    archives = [*captures.glob("amd/drm/*.tar.gz"), *captures.glob("amd/kfd/*.tar.gz")]
    assert {path.name.removesuffix(".tar.gz") for path in archives} == {*DRM, *KFD}


@pytest.mark.parametrize("name", DRM)
def test_captured_card(read, name):
    (gpu,) = read(name)
    assert (gpu["pci_device_id"], gpu["pci"], gpu["memory_total_bytes"]) == DRM[name]
    assert (gpu["readings"]["ecc_uncorrectable_errors_total"], gpu["numa"]) == (None, None)
    if name in TABLES:
        assert tuple(gpu["readings"][key] for key in TABLE_KEYS) == TABLES[name]
        assert gpu["throttled"] == (["software_thermal"] if name == "rx7600s" else [])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rx6900xt", {"uuid": "94ff73bf-0000-1000-806d-7e1ef9b172dd", "pcie_aer_fatal_errors_total": 0}),
        ("rx7900xtx", {"temperature_celsius": 53, "hotspot_temperature_celsius": 61, "power_watts": 68}),
        ("vega56", {"model": "AMD Radeon RX Vega 56/64", "serial": None, "uuid": "0000:0b:00.0"}),
        ("procfs-vega10", {"utilization_ratio": 0.04, "memory_used_bytes": 1490378752, "temperature_celsius": None}),
        ("phoenix", {"temperature_celsius": 25, "power_watts": 3.103, "architecture": "gfx1103", "bank": 31433977856}),
        (
            "strixpoint",
            {"temperature_celsius": 38, "power_watts": 9.087, "architecture": "gfx1150", "bank": 16441004032},
        ),
    ],
)
def test_captured_text_files(read, name, expected):
    (gpu,) = read(name)
    values = {**gpu, **gpu["readings"], "bank": gpu["partitions"][0]["memory_bytes"]}
    assert {key: values[key] for key in expected} == expected


def test_captured_mi210_in_two_hives(read):
    gpus = read("mi210-8gpu-2hives")
    assert [gpu["pci"][5:7] for gpu in gpus] == ["03", "26", "43", "63", "83", "a3", "c3", "e3"]
    assert [gpu["minor"] for gpu in gpus] == [130, 131, 129, 128, 134, 135, 133, 132]
    assert [(gpu["numa"], gpu["hive"]) for gpu in gpus] == [(0, "12609507387757274807")] * 4 + [
        (1, "18091350218769748594")
    ] * 4
    assert {(gpu["model"], gpu["architecture"]) for gpu in gpus} == {("AMD Instinct MI210", "gfx90a")}
    assert of_partitions(gpus, "compute_units") == [[104]] * 8


def test_captured_mi300x_with_63_partitions(read):
    gpus = read("mi300x-8gpu-cpx-63")
    assert [gpu["pci"][5:] for gpu in gpus] == [
        f"{bus}:00.0" for bus in ("05", "27", "47", "65", "85", "a7", "c7", "e5")
    ]
    assert [gpu["numa"] for gpu in gpus] == [0] * 4 + [1] * 4
    assert of_partitions(gpus, "compute_units") == [[38] * 8] * 7 + [[38] * 7]
    assert [minor for minors in of_partitions(gpus, "render_minor") for minor in minors] == list(range(128, 191))
    assert {(gpu["pci_device_id"], gpu["architecture"], gpu["hive"]) for gpu in gpus} == {
        ("74a1", "gfx942", "15188982192727901047")
    }
    assert len({gpu["uuid"] for gpu in gpus}) == 8


def test_captured_mi308x_in_two_pci_domains(read):
    gpus = read("mi308x-8gpu-cpx-32")
    buses = ["0000:0a", "0000:80", "0000:a4", "0000:c8", "0001:0b", "0001:81", "0001:a5", "0001:c9"]
    assert [(gpu["pci"][:7], gpu["numa"]) for gpu in gpus] == [(bus, int(bus[3])) for bus in buses]
    assert of_partitions(gpus, "compute_units") == [[20] * 4] * 8
    assert {round(size / GIB) for sizes in of_partitions(gpus, "memory_bytes") for size in sizes} == {48}
    assert of_partitions(gpus, "render_minor") == [list(range(first, first + 4)) for first in range(128, 192, 8)]
    assert {(gpu["pci_device_id"], gpu["hive"]) for gpu in gpus} == {("74a2", "2095653680343411291")}


def test_captured_vega_is_one_gpu_although_its_node_is_there_twice(read):
    (gpu,) = read("vega10-1gpu-plus-copied-node")
    assert (gpu["pci"], gpu["pci_device_id"], gpu["memory_total_bytes"]) == ("0000:19:00.0", "6860", 17163091968)
    assert [(part["compute_units"], part["render_minor"]) for part in gpu["partitions"]] == [(64, 128)]


def test_an_instinct_is_read_from_its_table_hwmon_and_ras(host):
    amd = Amd(host, 1)
    pages = "".join(f"0x{page:08x} : 0x00001000 : R\n" for page in range(200))
    amd.set(0, "ras/gpu_vram_bad_pages", pages + "0x0000ffff : 0x00001000 : P")
    amd.set(0, "ras/umc_err_count", "ue: 0\nce: 5\nde: 1")
    amd.set(0, "ras/aca_pcie_bif", "ue: 0\nce: 2\nde: 0")
    (gpu,) = host.status()["gpus"]
    assert (gpu["uuid"], gpu["model"]) == ("e3ff74a1-0000-1000-80aa-140f9a5f9e31", "AMD Instinct MI300X OAM")
    expected = {
        "temperature_celsius": 40,
        "slowdown_temperature_celsius": 100,
        "memory_temperature_celsius": 38,
        "power_watts": 255,
        "power_limit_watts": 750,
        "energy_joules_total": 1000,
        "utilization_ratio": 0.71,
        "memory_free_bytes": 190 * GIB,
        "core_clock_hertz": 2100e6,
        "pcie_link_generation": 5,
        "pcie_replays_total": 3,
        "link_received_bytes_total": 800 * 1024,
        "ecc_correctable_errors_total": 7,
        "retired_pages": 200,
        "page_retirement_pending": 1,
        "page_retirement_failed": 0,
        "fan_speed_rpm": None,
    }
    assert {key: gpu["readings"][key] for key in expected} == expected
    assert 'block="bif",kind="correctable"} 2' in host.run("metrics").stdout


@pytest.mark.parametrize(
    ("pci_id", "model", "mode"),
    [
        ("74B5", "Instinct MI300X VF", "vm_vf"),
        ("7461", "Radeon Pro V710 VF", "vm_vf"),
        ("73AE", "Radeon Pro V620 VF", "vm_vf"),
        ("74A1", "Instinct MI300X", "vm_pf"),
    ],
)
def test_a_card_in_a_virtual_machine_is_named_from_its_pci_id(host, scratch, pci_id, model, mode):
    amd = Amd(host, 1)
    amd.set(0, "uevent", f"DRIVER=amdgpu\nPCI_ID=1002:{pci_id}")
    (amd.devices[0] / "product_name").unlink()
    write(host.root / "proc/cpuinfo", "flags\t\t: fpu hypervisor")
    assert host.status()["gpus"][0]["model"] == f"AMD {model}"
    write(scratch / "amd.json", '{"GPUConfig": {"Labels": ["DEPLOYMENT_MODE"]}}')
    assert f'deployment_mode="{mode}"' in host.run("metrics", "--amd-metrics-config", scratch / "amd.json").stdout


def test_a_card_keeps_its_identity_and_its_cordon_over_a_repartition(host, serve):
    amd = Amd(host, 1, own_ids=True)
    agent = serve().ready(1)
    agent.run("cordon", "--gpu", 0, "--reason", "noisy")
    uuid = agent.gpu(0)["uuid"]
    amd.repartition(0, 8, "cpx_nps4")
    settles(lambda: len(agent.gpu(0)["partitions"]), 8)
    assert (agent.gpu(0)["uuid"], agent.rules(0)) == (uuid, ["cordoned"])


@pytest.mark.parametrize("partitions_now", [8, 1])
def test_a_record_stored_under_a_partitions_uuid_passes_to_the_card(host, serve, partitions_now):
    amd = Amd(host, 1, partitions=8, own_ids=True)
    own_id = amd.devices[0] / "unique_id"
    own_id.rename(own_id.with_name("aside"))  # Then the UUID is the one that earlier releases stored.
    agent = serve().ready(1)
    agent.run("cordon", "--gpu", 0, "--reason", "noisy")
    stored = agent.gpu(0)["uuid"]
    agent.stop()
    own_id.with_name("aside").rename(own_id)
    amd.repartition(0, partitions_now, "cpx_nps1" if partitions_now > 1 else "spx_nps1")
    gpu = agent.start().ready(1).gpu(0)
    assert stored != gpu["uuid"] == "e3ff74a1-0000-1000-80aa-140f9a5f9e31"
    assert agent.rules(0) == ["cordoned"]
    agent.run("uncordon", "--gpu", stored if partitions_now > 1 else 0)


def test_an_mi300_that_prochot_holds_back_is_slowed_down_and_one_at_its_power_cap_is_not(host, serve):
    amd = Amd(host, 2)
    agent = serve().ready(2)
    ticks = itertools.count(1000, 1000)

    def throttled():
        now = next(ticks)
        amd.set(0, "gpu_metrics", gpu_metrics_1_7(40, residency=(now, now // 2, 0, 0, 0, 0)))
        amd.set(1, "gpu_metrics", gpu_metrics_1_7(40, residency=(now, 0, now, 0, 0, 0)))
        return [(gpu["throttled"], gpu["health"]) for gpu in agent.status()["gpus"]]

    settles(throttled, [(["hardware_slowdown"], "degraded"), (["power_cap"], "healthy")])


@pytest.mark.parametrize("upper_vendor", ["0x1002", "0x1022"], ids=["radeon", "mi210"])
def test_the_pcie_link_is_that_of_the_bridge_on_the_card(host, upper_vendor):
    amd = Amd(host, 1)
    upstream = {"vendor": upper_vendor, "max_link_speed": "16.0 GT/s PCIe", "aer_dev_fatal": "TOTAL_ERR_FATAL 1"}
    host.put_behind(amd.addresses[0], {"vendor": "0x1022", "max_link_width": 16}, upstream, {"vendor": "0x1002"})
    (gpu,) = host.status()["gpus"]
    keys = ("pcie_link_max_generation", "pcie_aer_fatal_errors_total", "pcie_slot_width")
    assert ([gpu["readings"][key] for key in keys], gpu["health"]) == ([4, 1, 16], "unhealthy")


@pytest.mark.parametrize("xcp", ["amdgpu_xcp_{}", "amdgpu_xcp.{}"])
def test_partitions_are_joined_on_the_render_minor(host, xcp):
    amd = Amd(host, 2, partitions=4, xcp=xcp)
    assert of_partitions(host.status()["gpus"], "id")[1] == [amd.addresses[1], *map(xcp.format, (7, 8, 9))]


def test_each_block_has_its_own_threshold_and_an_unreadable_one_changes_nothing(host, serve):
    amd = Amd(host)
    agent = serve(health={"thresholds": {"GPU_ECC_UNCORRECT_UMC": 2}}).ready()
    amd.set_uncorrectable(0, 2)
    amd.set_uncorrectable(1, 3)
    amd.set_uncorrectable(2, 1, "gfx")
    settles(lambda: list(agent.series("gputend_gpu_ecc_uncorrectable_errors_total").values())[:3], [2, 3, 1])
    assert agent.healths() == all_healthy_but(1, 2)

    amd.set(1, "ras/umc_err_count", "Query currently inaccessible")
    until(lambda: "1" not in agent.series("gputend_gpu_ecc_uncorrectable_errors_total"))
    assert agent.healths() == all_healthy_but(1, 2)


def test_a_suspended_gpu_is_not_woken(host):
    amd = Amd(host, 1)
    amd.set(0, "power/control", "auto")
    amd.set(0, "power/runtime_status", "suspended")
    amd.hang(0)
    (gpu,) = host.status()["gpus"]
    assert (gpu["health"], gpu["temperature_celsius"], gpu["unread_because"]) == ("healthy", None, None)
    assert gpu["processes"] == [], "a repair of another GPU would wait for this list"


def test_a_gpu_that_leaves_the_driver_or_the_bus_is_lost(host, serve):
    amd = Amd(host)
    agent = serve().ready()
    amd.remove(1)
    amd.set(5, "config", b"\xff" * 64)
    (amd.devices[5] / "gpu_metrics").unlink()
    settles(agent.healths, all_healthy_but(1, 5))
    assert (agent.rules(1), agent.rules(5)) == (["gpu_missing"], ["gpu_lost"])


def test_a_gpu_whose_files_all_refuse_is_not_read(host):
    amd = Amd(host, 2)
    for name in ("gpu_metrics", "hwmon/hwmon3/temp2_input"):
        (amd.devices[1] / name).unlink()
        (amd.devices[1] / name).mkdir()
    assert host.run("check", expect=2).stdout.startswith("UNKNOWN: GPU 1: cannot read gpu_metrics")


def test_a_hidden_topology_is_a_permission_problem_not_an_absence_of_gpus(host, as_nobody):
    Amd(host, 1)
    for path in host.root.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
        path.chmod(0)
    assert "no permission to read the KFD topology" in gputend("status", *host.options, **as_nobody).stdout


def test_both_vendors_share_one_numbering(host):
    Amd(host, 2)
    Nvidia(host, ["h100"] * 2)
    assert [(gpu["index"], gpu["vendor"], gpu["temperature_celsius"]) for gpu in host.status()["gpus"]] == [
        (0, "amd", 40),
        (1, "nvidia", 40),
        (2, "amd", 41),
        (3, "nvidia", 41),
    ]
