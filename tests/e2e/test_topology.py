"""`topo`: from the drivers and sysfs, from a cloud's NCCL file, and from files that people paste."""

import csv
import itertools
import json
import re
import tarfile
from xml.etree import ElementTree

import pytest

from harness import settles, write
from harness.host import gputend
from harness.machine import CLOUD_FILE, add_nic, add_numa_nodes, behind_switch, nccl_xml, seat
from harness.nvidia import H100, Nvidia, nvlink_pairs
from harness.smi import smi_xml

MATRIX = """\tGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID
GPU0\t X \tNV4\tSYS\tPIX\t0-7,16-23\t0\t\tN/A
GPU1\tNV4\t X \tSYS\tPXB\t0-7,16-23\t0\t\tN/A
GPU2\tSYS\tSYS\t X \tSYS\t\t1\t\tN/A
NIC0\tPIX\tPXB\tSYS\t X \t\t\t\t

Legend:

  X    = Self

NIC Legend:

  NIC0: mlx5_3
"""


def saved(*files):
    return json.loads(gputend("topo", "--json", *(word for file in files for word in ("--from", file))).stdout)


def live(host, *options):
    return json.loads(host.run("topo", "--json", *options).stdout)


def links(topology, kind=None):
    return {(e["a"], e["b"]): (e["kind"], e["count"]) for e in topology["links"] if kind in (None, e["kind"])}


def column(topology, key):
    return [gpu[key] for gpu in topology["gpus"]]


def numbers(cpu_list):
    ranges = ([int(end) for end in part.split("-")] for part in (cpu_list or "").split(",") if part)
    return {number for ends in ranges for number in range(ends[0], ends[-1] + 1)}


def bits(mask):
    words = (word.removeprefix("0x") for word in mask.split(","))
    value = int("".join(word.zfill(8) for word in words), 16)
    return {bit for bit in range(value.bit_length()) if value >> bit & 1}


def test_every_matrix_reads_as_its_truth_says(captures):
    lines = (captures / "topo/TRUTH.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t")
    truth = [row for row in rows if "/amd/" not in row["file"]]
    assert {captures / row["file"] for row in truth} == set(captures.glob("topo/*.txt"))
    for row in truth:
        topology, count = saved(captures / row["file"]), int(row["gpus"])
        pairs = list(itertools.combinations(range(count), 2))
        edges = {(int(a), int(b)): int(n) for a, b, n in re.findall(r"(\d+)-(\d+):NV(\d+)", row["nvlink_edges"])}
        if row["nvlink_edges"].startswith("all:"):
            edges = dict.fromkeys(pairs, int(row["nvlink_edges"][6:]))
        numa = [int(cell.split(",")[0]) if cell[0].isdigit() else None for cell in row["numa_per_gpu"].split(";")]
        cpus = [numbers(cell.replace("empty", "")) for cell in row["cpus_per_gpu"].split(";")]
        assert (
            {pair: links_between for pair, (_, links_between) in links(topology, "nvlink").items()},
            list(links(topology)),
            column(topology, "numa"),
            [numbers(cell) for cell in column(topology, "cpus")],
            len(topology["nics"]),
            set(column(topology, "pci")),
        ) == (edges, pairs, numa, cpus, int(row["nics"]), {None}), row["file"]
        assert f"GPU {count - 1}" in gputend("topo", "--from", captures / row["file"]).stdout


def test_every_nccl_file_places_its_gpus_and_nics(captures):
    files = sorted(captures.glob("nccl/*.xml"))
    assert len(files) >= 13
    for file in files:
        expected, nics = {}, 0
        for cpu in ElementTree.parse(file).iter("cpu"):
            for device in cpu.iter("pci"):
                nics += device.get("class", "").startswith("0x02")
                if device.get("class", "").startswith(("0x03", "0x12")):
                    expected[device.get("busid").lower()] = (int(cpu.get("numaid")), bits(cpu.get("affinity")))
        topology = saved(file)
        assert {gpu["pci"]: (gpu["numa"], numbers(gpu["cpus"])) for gpu in topology["gpus"]} == expected, file.name
        assert len(topology["nics"]) == nics, file.name


def test_what_an_nccl_file_says_of_links_and_what_it_leaves_unknown(captures):
    p4d = saved(captures / "nccl/aws-p4d-24xl-topo.xml")
    assert p4d["pcie_switches"] == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert [links(p4d)[0, other][0] for other in (1, 2, 4)] == ["pix", "phb", "sys"]
    assert len(links(saved(captures / "nccl/rccl-8p_940.xml"), "xgmi")) == 28
    assert {count for _, count in links(saved(captures / "nccl/rccl-16p1h.xml"), "xgmi").values()} == {1, 2, 4}
    assert not links(saved(captures / "nccl/azure-ncv4-topo.xml"), "nvlink"), "its links lead to the GPU itself"
    g5 = saved(captures / "nccl/aws-g5.48xl-topo.xml")
    assert (g5["gpus"], sorted(device["numa"] for device in g5["unidentified"])) == ([], [0] * 4 + [1] * 5)


@pytest.mark.parametrize(
    "content",
    [
        MATRIX.encode(),
        MATRIX.replace("\n", "\r\n").encode("utf-16"),
        MATRIX.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        MATRIX.expandtabs().replace(" ", "\u00a0").encode(),
        re.sub(r"[ \t]+", " ", MATRIX).encode(),
        f"Is GPU0 slow?\n```\nme@host:~$ nvidia-smi topo -m\n{MATRIX}```\nThanks".encode(),
        "".join(f"> {line}\n" for line in MATRIX.splitlines()).encode(),
        MATRIX.replace("\tGPU0", "\t[4mGPU0").replace("ID\n", "ID[0m\n").encode(),
        MATRIX.lower().replace("\n", "\r").encode(),
    ],
    ids=["clean", "powershell", "blank-rows", "from-a-page", "squeezed", "report", "quoted", "lost-escapes", "lower"],
)
def test_a_matrix_reads_the_same_however_it_was_pasted(scratch, content):
    (scratch / "topo").write_bytes(content)
    topology = saved(scratch / "topo")
    assert links(topology) == {(0, 1): ("nvlink", 4), (0, 2): ("sys", 1), (1, 2): ("sys", 1)}
    assert (column(topology, "numa"), column(topology, "cpus")) == ([0, 0, 1], ["0-7,16-23", "0-7,16-23", None])
    (nic,) = topology["nics"]
    assert (nic["name"], [path["kind"] for path in nic["paths"]]) == ("mlx5_3", ["pix", "pxb", "sys"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MATRIX[: MATRIX.index("\nGPU2")], "GPU2 has a column and no row"),
        (MATRIX.replace("NV4\t X ", "NV4\n X "), "wrapped"),
        (MATRIX.replace("NV4\t X ", "NVA\t X "), "GPU1"),
        (MATRIX.replace("16-23", "23-16"), 'line 2: "0-7,23-16" is not a list'),
        (MATRIX.partition("\n")[2], "with its header"),
        (nccl_xml([["0000:01:00.0", "0000:01:00.0"]]), "twice"),
        (nccl_xml([["first"]]), '"first" is not a PCI address'),
        (nccl_xml([["0000:01:00.0"]])[:-3], "cut short"),
        (f"<system><cpu>{'<pci>' * 5000}{'</pci>' * 5000}</cpu></system>", "nested deeper"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_topology_is_refused_with_the_cause(scratch, content, cause):
    write(scratch / "topo", content)
    assert cause in gputend("topo", "--from", scratch / "topo", expect=2).stderr


def test_a_matrix_describes_the_gpus_of_a_report_and_alone_says_nothing_of_health(scratch):
    gpus = [{**H100, "pci": f"00000000:{bus}:00.0", "uuid": f"GPU-{bus}", "temperature": 40} for bus in (30, 10, 20)]
    write(scratch / "topo", MATRIX)
    write(scratch / "three", smi_xml(*gpus))
    write(scratch / "two", smi_xml(*gpus[:2]))
    topology = saved(scratch / "topo", scratch / "three")
    assert [(gpu["pci"][5:7], gpu["numa"]) for gpu in topology["gpus"]] == [("10", 0), ("20", 0), ("30", 1)]
    gputend("check", "--from", scratch / "topo", "--from", scratch / "three")
    assert "nothing of health" in gputend("check", "--from", scratch / "topo", expect=2).stdout
    assert "3 GPUs, and" in gputend("topo", "--from", scratch / "topo", "--from", scratch / "two", expect=2).stderr


def test_links_switches_nodes_and_nics_of_a_live_machine(host):
    nvidia = nvlink_pairs(host)
    add_numa_nodes(host, "0-15", "16-31", "")
    for index, address in enumerate(nvidia.addresses):
        lower_switch = (f"ff03:00:{index:02x}.0", f"ff04:00:{index:02x}.0") if index >= 6 else ()
        seat(host, address, *behind_switch(index // 2, index), *lower_switch)
    add_nic(host, "0000:f0:00.0", "mlx5_0", 0, *behind_switch(1, 9))
    add_nic(host, "0000:f1:00.0", "eno1", 0, "pci0000:00", kind="net")
    topology = live(host)
    assert links(topology, "nvlink") == {(gpu, gpu + 1): ("nvlink", 12) for gpu in (0, 2, 4, 6)}
    paths = {(link["a"], link["b"]): link["pcie"] for link in topology["links"]}
    assert [paths[pair] for pair in [(0, 1), (6, 7), (0, 2), (0, 4)]] == ["pix", "pxb", "node", "sys"]
    assert column(topology, "cpus") == ["0-15"] * 4 + ["16-31"] * 4
    assert host.run("topo").stdout.startswith("""\
NUMA node 0  CPUs 0-15
├─ PCIe switch
│  ├─ GPU 0  0000:1a:00.0  NVIDIA A100 80GB PCIe
│  └─ GPU 1  0000:2a:00.0  NVIDIA A100 80GB PCIe
└─ PCIe switch
   ├─ GPU 2  0000:3a:00.0  NVIDIA A100 80GB PCIe
   ├─ GPU 3  0000:4a:00.0  NVIDIA A100 80GB PCIe
   └─ NIC mlx5_0  0000:f0:00.0

NUMA node 1  CPUs 16-31
""")


def test_an_nvswitch_joins_every_pair(host):
    Nvidia(host).wire(lambda *_: "switch")
    assert links(live(host)) == dict.fromkeys(itertools.combinations(range(8), 2), ("nvlink", 18))
    assert "NVLink joins GPUs 0-7 through NVSwitch: 18 links for each pair" in host.run("topo").stdout


def test_a_lost_gpu_keeps_its_place(host, serve):
    nvidia = nvlink_pairs(host)
    agent = serve(health={"hang_timeout": "1s"}).ready()
    before = agent.run("topo", "--json").stdout
    nvidia.remove(0)
    settles(lambda: agent.gpu(0)["health"], "unhealthy")
    assert agent.run("topo", "--json").stdout == before


@pytest.mark.parametrize(
    ("name", "hives"), [("mi210-8gpu-2hives", 2), ("mi308x-8gpu-cpx-32", 1), ("mi300x-8gpu-cpx-63", 1)]
)
def test_xgmi_joins_the_gpus_of_a_hive(captures, host, name, hives):
    with tarfile.open(captures / f"amd/kfd/{name}.tar.gz") as tree:
        tree.extractall(host.root)
    pairs = [(a, b) for a, b in itertools.combinations(range(8), 2) if a * hives // 8 == b * hives // 8]
    assert list(links(live(host), "xgmi")) == pairs


@pytest.mark.parametrize(
    ("name", "switches", "numa"),
    [
        ("dgx2-16xv100", [[gpu, gpu + 1] for gpu in range(0, 16, 2)], [0] * 8 + [1] * 8),
        ("power9-4xv100", [[0, 1], [2, 3]], [0, 0, 8, 8]),
    ],
)
def test_the_pci_tree_of_a_real_machine(captures, host, name, switches, numa):
    """What hwloc saw on it, laid out as sysfs again."""
    found = {}

    def walk(element, node, bridges):
        for child in element.findall("object"):
            nodes = [int(each.get("os_index")) for each in child.findall("object[@type='NUMANode']")]
            if child.get("pci_type", "").startswith("0302"):
                found[child.get("pci_busid")] = (node, bridges)
            bridge = child.get("pci_busid") or re.sub(r"(\w+):\[(\w+).*", r"pci\1:\2", child.get("bridge_pci", ""))
            walk(child, nodes[0] if nodes else node, [*bridges, bridge] if bridge else bridges)

    walk(ElementTree.parse(captures / f"hwloc/{name}.xml").getroot(), None, [])
    nvidia = Nvidia(host, ["v100"] * len(found), sysfs=False)
    for index, (address, (node, bridges)) in enumerate(found.items()):
        nvidia.set(index, pci="0000" + address.upper())
        host.add_pci_device(address, "0x10de", "nvidia", node)
        seat(host, address, *bridges)
    topology = live(host)
    assert (topology["pcie_switches"], column(topology, "numa")) == (switches, numa)


def test_a_clouds_file_is_laid_over_a_flat_tree_whenever_it_appears(host, serve):
    nvidia = Nvidia(host, ["a100"] * 4)
    for address in nvidia.addresses:
        seat(host, address, "pci0000:00")
    (host.root / "var").mkdir()
    (host.root / "var/run").symlink_to("/run")
    agent = serve().ready(4)

    def placement():
        topology = json.loads(agent.run("topo", "--json").stdout)
        return [gpu["numa"] for gpu in agent.status()["gpus"]], topology["pcie_switches"], list(agent.problems())

    assert placement() == ([0, 0, 0, 0], [], [])
    first, second, third, fourth = nvidia.addresses
    file = host.root / CLOUD_FILE.removeprefix("/var/")
    write(file, nccl_xml([[first, third]], [[second, fourth]]))
    settles(placement, ([0, 1, 0, 1], [[0, 2], [1, 3]], []))
    assert json.loads(agent.run("place", "--count", 2, "--json").stdout)["gpus"] == [0, 2]
    write(file, "<system>")
    settles(placement, ([0, 0, 0, 0], [], ["nccl_topology_file"]))
