"""The PCI tree, NUMA nodes and NCCL file of a fake host."""

import shutil

from harness import write

CLOUD_FILE = "/var/run/nvidia-topologyd/virtualTopology.xml"


def add_numa_nodes(host, *cpu_lists):
    for node, cpus in enumerate(cpu_lists):
        write(host.root / f"sys/devices/system/node/node{node}/cpulist", cpus)


def seat(host, address, *bridges):
    """Moves a device below a host bridge and the PCI bridges after it, where the kernel keeps it."""
    link = host.root / "sys/bus/pci/devices" / address
    place = host.root.joinpath("sys/devices", *bridges, address)
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(link, place)
    link.symlink_to(place)
    return place


def behind_switch(number, port):
    return (
        f"pci0000:{number:02x}",
        f"ff00:{number:02x}:00.0",
        f"ff01:{number:02x}:00.0",
        f"ff02:{number:02x}:{port:02x}.0",
    )


def add_nic(host, address, name, numa, *bridges, kind="infiniband"):
    write(host.add_pci_device(address, "0x15b3", None, numa) / "class", "0x020700")
    (seat(host, address, *bridges) / kind / name).mkdir(parents=True)


def nccl_xml(*nodes):
    """Each node is a list of switches, and each switch a list of GPU addresses."""

    def switch(addresses):
        devices = "".join(f'<pci busid="{address}" class="0x030200"/>' for address in addresses)
        return f'<pci busid="ffff:ff:01.0" class="0x060400">{devices}</pci>\n'

    cpus = (
        f'<cpu numaid="{node}" affinity="{0xF << 4 * node:08x}">\n{"".join(map(switch, switches))}</cpu>\n'
        for node, switches in enumerate(nodes)
    )
    return f'<system version="1">\n{"".join(cpus)}</system>'


def add_sockets(host, addresses, cpus_near):
    """Two sockets of four cores of two threads, with the even CPUs in the first. cpus_near(gpu) gives a list."""
    write(host.root / "sys/devices/system/cpu/online", "0-15")
    for cpu in range(16):
        topology = host.root / f"sys/devices/system/cpu/cpu{cpu}/topology"
        write(topology / "physical_package_id", cpu % 2)
        write(topology / "thread_siblings_list", f"{cpu % 8},{cpu % 8 + 8}")
    for gpu, address in enumerate(addresses):
        write(host.root / "sys/bus/pci/devices" / address / "local_cpulist", cpus_near(gpu))
