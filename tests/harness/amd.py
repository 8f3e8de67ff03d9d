"""Synthetic Instinct machines, laid out from the kernel's source: no capture of one exists."""

import os
import shutil
import struct

import pytest

from harness import BUILD, write

GIB = 1 << 30
SERIAL = 0xE3AA140F9A5F9E31
BLOCKS = ("umc", "gfx", "sdma", "mmhub", "xgmi_wafl")


def gpu_metrics_1_7(hotspot, links=(0, 1, 1, 1, 1, 1, 1, 1), residency=(), gigatransfers=32):
    """`residency` has the firmware's ticks, and those with PROCHOT, power and socket, regulator and HBM heat."""
    table = bytearray(b"\xff" * 2208)
    struct.pack_into(f"<{len(residency)}I", table, 40, *residency)
    struct.pack_into("<HBB6H", table, 0, 2208, 1, 7, hotspot, 38, 30, 255, 71, 22)
    struct.pack_into("<Q", table, 24, 1000 << 16)
    struct.pack_into("<2H", table, 68, 16, 10 * gigatransfers)
    struct.pack_into("<Q", table, 112, 3)
    struct.pack_into("<16Q", table, 136, *[100] * 8, *[200] * 8)
    struct.pack_into("<8H", table, 264, *links)
    struct.pack_into("<H", table, 296, 2100)
    struct.pack_into("<H", table, 336, 1300)
    struct.pack_into("<2Q", table, 96, 44, 1)
    struct.pack_into("<Q2I", table, 120, 2, 4, 5)
    for partition in range(8):
        struct.pack_into("<I", table, 344 + 232 * partition, 60 + partition)
    return bytes(table)


def properties(**values):
    return "\n".join(f"{key} {value}" for key, value in values.items())


class Amd:
    """MI300X in PCI order. Card numbers and KFD's order are two other orders, as on real machines."""

    def __init__(self, host, count=8, partitions=1, xcp="amdgpu_xcp_{}", own_ids=False):
        """With `own_ids`, each partition has a serial number of its own, as on newer drivers."""
        self.host, self.own_ids = host, own_ids
        self.addresses = [f"{index // 8:04x}:{0x05 + 0x20 * (index % 8):02x}:00.0" for index in range(count)]
        self.cards = [1 + 8 * ((index + 3) % count) for index in range(count)]
        self.minors = [127 + card for card in self.cards]
        self.devices = [host.root / "sys/bus/pci/devices" / address for address in self.addresses]
        self.nodes = host.root / "sys/class/kfd/kfd/topology/nodes"
        write(self.nodes / "0/properties", properties(cpu_cores_count=64, simd_count=0))
        write(host.root / "sys/module/amdgpu/version", "6.8.5")
        (host.root / "sys/class/kfd/kfd/proc").mkdir()
        host.add_device_node("kfd")
        for index in range(count):
            self._add_partitions(index, partitions, xcp)
            self._add_gpu(index)

    def _add_gpu(self, index):
        files = {
            "uevent": f"DRIVER=amdgpu\nPCI_ID=1002:74A1\nPCI_SLOT_NAME={self.addresses[index]}",
            "product_name": "AMD Instinct MI300X OAM",
            "product_number": "102-G30211-0C",
            "serial_number": f"69240700{index:04}",
            "unique_id": f"{SERIAL + index:016x}",
            "mem_info_vram_total": 192 * GIB,
            "mem_info_vram_used": 2 * GIB,
            "gpu_busy_percent": 71,
            "mem_busy_percent": 22,
            "gpu_metrics": gpu_metrics_1_7(40 + index),
            "power/control": "on",
            "power/runtime_status": "active",
            "current_link_speed": "32.0 GT/s PCIe",
            "max_link_speed": "32.0 GT/s PCIe",
            "current_link_width": 16,
            "max_link_width": 16,
            "aer_dev_correctable": "RxErr 0\nTOTAL_ERR_COR 0",
            "aer_dev_nonfatal": "TOTAL_ERR_NONFATAL 0",
            "aer_dev_fatal": "TOTAL_ERR_FATAL 0",
            "ras/gpu_vram_bad_pages": b"",
            **{f"ras/{block}_err_count": "ue: 0\nce: 0" for block in BLOCKS},
        }
        hwmon = {"temp2_label": "junction", "temp2_input": 1000 * (40 + index), "temp2_crit": 100_000}
        hwmon |= {"temp2_emergency": 110_000, "temp3_label": "mem", "temp3_input": 38_000, "temp3_crit": 105_000}
        hwmon |= {"power1_input": 255_000_000, "power1_cap": 750_000_000}
        for name, content in {**files, **{f"hwmon/hwmon{index + 2}/{key}": hwmon[key] for key in hwmon}}.items():
            self.set(index, name, content)
        self.host.add_pci_device(self.addresses[index], "0x1002", "amdgpu", index // 4)

    def _add_partitions(self, index, partitions, xcp):
        for part in range(8):  # Render nodes exist for partitions that are not in use, too.
            card, minor = self.cards[index] + part, self.minors[index] + part
            platform = self.host.root / "sys/devices/platform" / xcp.format(7 * index + part - 1)
            for name in (f"card{card}", f"renderD{minor}"):
                ((platform if part else self.devices[index]) / "drm" / name).mkdir(parents=True, exist_ok=True)
                self.host.add_device_node(f"dri/{name}")
            if part < partitions:
                node = properties(
                    simd_count=1216 // partitions,
                    simd_per_cu=4,
                    gfx_target_version=90402,
                    device_id=0x74A1,
                    location_id=(0x05 + 0x20 * (index % 8) << 8) + part,
                    domain=index // 8,
                    drm_render_minor=minor,
                    hive_id=77,
                    unique_id=SERIAL + index + (self.own_ids and partitions > 1) * (part + 1 << 32),
                    num_xcc=8 // partitions,
                )
                write(self.nodes / f"{card}/properties", node)
                write(self.nodes / f"{card}/gpu_id", 1000 + card)

    def repartition(self, index, partitions, mode):
        for node in range(self.cards[index], self.cards[index] + 8):
            shutil.rmtree(self.nodes / str(node), ignore_errors=True)
        self._add_partitions(index, partitions, "amdgpu_xcp_{}")
        compute, memory = mode.upper().split("_")
        self.set(index, "current_compute_partition", compute)
        self.set(index, "current_memory_partition", memory)

    def set(self, index, name, content):
        write(self.devices[index] / name, content)

    def add_process(self, index, pid, name, memory):
        write(self.host.root / f"proc/{pid}/comm", name)
        for other, card in enumerate(self.cards):
            write(self.host.root / f"sys/class/kfd/kfd/proc/{pid}/vram_{1000 + card}", memory if other == index else 0)

    def set_uncorrectable(self, index, count, block="umc"):
        self.set(index, f"ras/{block}_err_count", f"ue: {count}\nce: 0")

    def install_hip(self, **states):
        """Gives the library's directory. A keyword such as gpu1 has that GPU's keys of tests/fake_gpu/device.h."""
        if not (BUILD / "libfake_hip.so").exists():
            pytest.skip("the fake HIP needs Debian 12's libamdhip64-dev")
        directory = self.host.root.parent / "rocm/lib"
        write(directory / "libamdhip64.so.7", (BUILD / "libfake_hip.so").read_bytes())
        lines = [f"driver.ptx {shutil.copy(BUILD / 'kernels.sm_80', directory)}"]
        for index, address in enumerate(self.addresses):
            state = {"pci": address, "uuid": f"GPU-{SERIAL + index:016x}", **states.get(f"gpu{index}", {})}
            lines += [f"{index}.{key} {value}" for key, value in state.items()]
        write(directory / "state", "\n".join(lines))
        self.host.environment |= {"FAKE_NVML_STATE": str(directory / "state"), "LD_LIBRARY_PATH": str(directory)}
        return directory

    def recovery_file(self, index):
        return self.host.root / f"sys/kernel/debug/dri/{self.cards[index]}/amdgpu_gpu_recover"

    def hang(self, index):
        """Makes reading the GPU block, until the returned function is called."""
        table, fifo = self.devices[index] / "gpu_metrics", self.devices[index] / "fifo"
        content = table.read_bytes()
        os.mkfifo(fifo)
        os.link(fifo, fifo.with_suffix(".link"))
        fifo.with_suffix(".link").replace(table)

        def release():
            write(table, content)
            os.close(os.open(fifo, os.O_RDWR))

        return release

    def remove(self, index):
        self.host.bind(self.addresses[index], None)
        shutil.rmtree(self.devices[index])
