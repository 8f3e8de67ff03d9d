"""RDMA ports: which of them count, their faults, and the GPUs that they serve."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import settles, until, write
from harness.host import gputend
from harness.machine import behind_switch
from harness.nvidia import Nvidia
from harness.rdma import Port, degraded, front_end, port_faults, rails, roles


@pytest.fixture
def ports(host):
    return rails(host, Nvidia(host).addresses)


def started(serve, count=8, **settings):
    agent = serve(interval="50ms", **settings).ready()
    settles(lambda: len(agent.status()["nics"]), count)
    return agent


def faults_become(agent, expected):
    settles(lambda: port_faults(agent.status()), expected)


def nic(status, name):
    [found] = [each for each in status["nics"] if each["name"] == name]
    return found


def port_readers(agent):
    children = Path(f"/proc/{agent.process.pid}/task/{agent.process.pid}/children").read_text().split()
    return [int(pid) for pid in children if "read-ports" in Path(f"/proc/{pid}/cmdline").read_text()]


def test_a_port_that_goes_down_while_it_is_read_is_not_called_slow(ports, serve):
    agent = started(serve)
    ports[0].block("rate")
    with open(ports[0].files / "rate", "w") as rate:  # It opens when the agent reads it.
        ports[0].set("down")
        rate.write("10 Gb/sec (4X SDR)\n")
    until(lambda: "port_down" in port_faults(agent.status()).get("mlx5_0", []))
    assert port_faults(agent.status()) == {"mlx5_0": ["port_down"]}


def test_a_port_that_goes_down_degrades_its_gpu_and_names_the_job(ports, serve, scratch):
    write(scratch / "jobs/0", "4711")
    agent = started(serve, batch={"hpc_job_mapping_dir": str(scratch / "jobs")})
    until(lambda: agent.gpu(0)["workloads"])
    assert [each["gpus"] for each in agent.status()["nics"]] == [[index] for index in range(8)]

    def placed():
        return json.loads(agent.run("place", "--count", 2, "--free", "0-7", "--json").stdout)

    assert placed()["gpus"] == [0, 1]
    ports[0].set("down")
    faults_become(agent, {"mlx5_0": ["port_down"]})
    status = agent.status()
    assert degraded(status) == [0]
    assert [(fault["component"], fault["held_by"]) for fault in status["faults"]] == [("mlx5_0", ["job:4711"])]
    assert agent.run("check").stdout == "OK: 8 GPUs usable, with warnings; mlx5_0: port_down\n"
    assert 0 not in placed()["gpus"] and "avoids the degraded GPU 0" in placed()["reason"]
    assert "NIC mlx5_0  0010:01:00.0  FAULTY" in agent.run("topo").stdout
    assert agent.series("gputend_nic_fault", "device") == {"mlx5_0": 1}
    assert agent.series("gputend_nic_state", "state") == {"down": 1, "active": 1}
    assert agent.series("gputend_nic_rate_bytes_per_second", "device") == {port.name: 50e9 for port in ports[1:]}
    assert agent.series("gputend_nic_drops_total", "device")["mlx5_0"] == agent.series("gputend_gpu_degraded")["0"] == 1

    ports[0].set("active")
    faults_become(agent, {})
    assert (degraded(agent.status()), placed()["gpus"]) == ([], [0, 1])
    history = [each for each in json.loads(agent.run("history", "--json").stdout)["history"] if each["rule"]]
    assert [(each["kind"], each["component"], each["held_by"]) for each in history] == [
        ("fault-opened", "nic", ["job:4711"]),
        ("fault-ended", "nic", []),
    ]


def test_withdrawing_the_gpus_of_a_port_is_opt_in(host, ports, scratch):
    ports[3].set("down")
    assert host.run("check").stdout.startswith("OK: 8 GPUs usable")
    write(scratch / "config", "health: {rules: {port_down: {severity: unhealthy}}}")
    result = host.run("check", "--config", scratch / "config", expect=1)
    assert result.stdout == "UNHEALTHY: 1 of 8 GPUs withdrawn; mlx5_3: port_down\n"


@pytest.mark.parametrize("layer", ["InfiniBand", "Ethernet"])
def test_only_the_compute_fabric_is_judged(host, layer):
    ports = rails(host, Nvidia(host).addresses, layer=layer)
    front_end(host)
    Port(host, "storage", "0010:30:00.0", *behind_switch(9, 0), state="down")
    write(Port(host, "bridge", "0010:31:00.0", *behind_switch(2, 2), state="init").function / "vpd", "SMDL=SW_MNG")
    (Port(host, "virtual", "0010:01:00.2", state="down").function / "physfn").symlink_to(ports[0].function)
    ports[4].set("down")
    ports[5].set("active", rate=100)
    status = host.status()
    assert roles(status) == {port.name: "compute" for port in ports} | {
        **dict.fromkeys(["mlx5_8", "mlx5_10", "storage", "bridge"], "other"),
        **dict.fromkeys(["mlx5_9", "mlx5_11"], "other"),
    }
    assert port_faults(status) == {"mlx5_4": ["port_down"], "mlx5_5": ["port_slow"]}
    assert degraded(status) == [4, 5]
    assert nic(status, "mlx5_4")["role_because"] == "7 of the 8 ports like it have been up"


def test_a_port_that_does_not_count_is_no_gpus_nearest_nic(host):
    addresses = Nvidia(host, ["h100"] * 2).addresses
    ports = rails(host, addresses)
    ports[0].set("down")
    assert (roles(host.status()), degraded(host.status())) == ({"mlx5_0": "unused", "mlx5_1": "compute"}, [])
    assert json.loads(host.run("place", "--count", 1, "--json").stdout)["gpus"] == [1]


def test_the_card_with_the_default_route_is_for_management(host):
    port = Port(host, "mlx5_0", "0000:0c:00.0", layer="Ethernet")
    Port(host, "mlx5_1", "0000:0c:00.1", layer="Ethernet")
    assert set(roles(host.status()).values()) == {"compute"}
    (port.interface / "master").symlink_to("../bond0")
    write(host.root / "proc/1/net/route", "Iface\tDestination\nbond0.7\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\t0")
    assert set(roles(host.status()).values()) == {"other"}


def test_a_bonds_members_and_a_route_through_several_layers_are_not_judged(host):
    members = [Port(host, f"mlx5_{index}", f"0000:0{index + 1}:00.0", layer="Ethernet") for index in range(2)]
    (bond := host.root / "sys/devices/virtual/net/bond0").mkdir(parents=True)
    for port in members:
        (port.interface / "device").symlink_to(port.function)
        (port.interface / "bonding_slave").mkdir()
        for link in ("master", "upper_bond0"):
            (port.interface / link).symlink_to(bond)
        (bond / f"lower_{port.interface.name}").symlink_to(port.interface)
    assert {each["role_because"] for each in host.status()["nics"]} == {"it is a member of a bond"}
    members[1].remove()  # The card bonds them itself.
    assert roles(host.status()) == {"mlx5_0": "compute"}
    (bond / "upper_br0").mkdir()
    write(host.root / "proc/1/net/route", "Iface\tDestination\nbr0\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\t0")
    assert roles(host.status()) == {"mlx5_0": "other"}


def test_on_a_host_without_ipv4_the_default_route_of_ipv6_counts(host):
    port = Port(host, "mlx5_0", "0000:0c:00.0", layer="Ethernet")
    anywhere = f"{0:032x} 00 {0:032x} 00"
    unreachable = f"{anywhere} {0:032x} ffffffff 00000001 00000000 00200200       lo"
    write(host.root / "proc/1/net/route", "Iface\tDestination\n")
    write(host.root / "proc/1/net/ipv6_route", unreachable)
    assert roles(host.status()) == {"mlx5_0": "compute"}
    default = f"{anywhere} fe80{1:028x} 00000400 00000002 00000000 00450003 {port.interface.name:>8}"
    write(host.root / "proc/1/net/ipv6_route", f"{unreachable}\n{default}\n")
    assert roles(host.status()) == {"mlx5_0": "other"}


def test_a_dead_subnet_manager_is_seen(host):
    ports = rails(host, Nvidia(host).addresses, state="init")
    front_end(host)
    status = host.status()
    assert port_faults(status) == {port.name: ["port_init"] for port in ports}
    assert (nic(status, "mlx5_8")["role"], {fault["vendor"] for fault in status["faults"]}) == ("other", {""})


def test_a_replacement_card_of_another_board_is_a_compute_port(host):
    ports = rails(host, Nvidia(host).addresses, layer="Ethernet")
    for port in ports:
        write(port.device / "board_id", "MT_0000000970" if port is ports[3] else "MT_0000000838")
    assert set(roles(host.status()).values()) == {"compute"}


def test_storage_ports_and_a_bond_do_not_hide_a_missing_card(host, ports, serve):
    ports[1].remove()
    for index in range(2):
        Port(host, f"storage{index}", f"0010:3{index}:00.0", *behind_switch(9 + index, 0), model="MT4123", rate=200)
    member = front_end(host)[1]
    member.set("active")
    agent = started(serve, 13, expect={"nics": 8})
    settles(lambda: [fault["rule"] for fault in agent.status()["faults"]], ["port_count"], 20)
    (member.interface / "bonding_slave").mkdir()
    member.remove()
    settles(lambda: len(agent.status()["nics"]), 12)
    Port(host, "new", "0010:40:00.0", *behind_switch(1, 2))
    settles(lambda: agent.status()["faults"], [], 20)


def test_the_unused_planes_of_a_card_raise_nothing_and_fit_a_capture(host, scratch):
    for index, port in enumerate(rails(host, Nvidia(host).addresses, layer="Ethernet", state="down")):
        write(port.interface / "carrier_up_count", 1)
        for number in range(2, 36):
            shutil.copytree(port.files, files := port.files.with_name(str(number)))
            if number in (3, 6, 9, 12) or (number == 2 and index < 5):
                write(files / "state", "4: ACTIVE")
    assert host.run("check").stdout == "OK: 8 GPUs healthy\n"
    host.run("capture", "--output", scratch / "node.json")
    assert len(json.loads(gputend("status", "--json", "--from", scratch / "node.json").stdout)["nics"]) == 37


def test_each_function_of_a_bridge_is_one_although_only_some_have_the_mark(host):
    for function in range(4):
        port = Port(host, f"mlx5_{function}", f"0010:05:00.{function}")
        write(port.function / "vpd", "SMDL=SW_MNG" if function < 2 else "PN 1")
    assert set(roles(host.status()).values()) == {"other"}


def test_the_operator_can_name_a_port_and_leave_one_out(host, ports, scratch):
    front_end(host)
    ports[2].set("down")
    write(scratch / "config", "expect: {nics: {ports: [mlx5_9, mlx5_77], ignore: ['0010:03:00.0']}}")
    status = host.status("--config", scratch / "config")
    assert [(fault["component"], fault["rule"]) for fault in status["faults"]] == [
        ("host", "port_count"),
        ("mlx5_9", "port_down"),
    ]
    assert status["faults"][0]["detail"] == "there is no port mlx5_77"


def test_links_have_five_minutes_after_a_boot(host, ports, scratch):
    ports[0].set("down")
    ports[1].set("init")
    write(scratch / "config", "expect: {nics: 9}")
    write(host.root / "proc/uptime", "299.50 1000.00")
    assert host.status("--config", scratch / "config")["faults"] == []
    write(host.root / "proc/uptime", "300.50 1000.00")
    faults = host.status("--config", scratch / "config")["faults"]
    assert [fault["rule"] for fault in faults] == ["port_count", "port_down", "port_init"]


def test_a_restart_forgets_no_port_and_a_reboot_does(host, ports, serve):
    agent = started(serve)
    agent.kill()
    ports[6].remove()
    (host.root / "sys/bus/pci/devices" / ports[6].address).unlink()
    for port in ports[:6]:
        port.set("down")
    agent.start()
    faults_become(agent, {port.name: ["port_down"] for port in ports[:6]} | {"mlx5_6": ["port_gone"]})
    assert degraded(agent.status()) == [0, 1, 2, 3, 4, 5, 6]
    agent.run("clear", "--node")
    assert degraded(agent.status()) == []

    agent.stop()
    host.reboot()
    agent.start()
    settles(lambda: sorted(roles(agent.status()).values()), ["compute"] + ["unused"] * 6)


def test_a_port_that_a_bond_or_a_pod_takes_is_not_gone(host, ports, serve):
    member = Port(host, "member", "0010:01:00.1", *behind_switch(0, 1))
    agent = started(serve, 9)
    (member.interface / "bonding_slave").mkdir()
    write(host.root / "sys/module/ib_core/parameters/netns_mode", "N")
    (ports[1].function / "driver").symlink_to(host.root)
    for port in (member, ports[1], ports[2]):
        port.remove()
    faults_become(agent, {"mlx5_2": ["port_gone"]})
    assert not {"member", "mlx5_1"} & set(roles(agent.status()))


def test_drops_between_two_looks_are_flapping(ports, serve):
    agent = started(serve)
    ports[2].count_drops(3)
    faults_become(agent, {"mlx5_2": ["port_flapping"]})
    agent.run("clear", "--node")
    assert port_faults(agent.status()) == {}


def test_a_read_that_blocks_for_ever_delays_nothing_else(host, ports, serve):
    ports[1].block()
    agent = started(serve, health={"hang_timeout": "2s"})
    ports[2].block("counters/link_downed")
    ports[5].set("down")
    faults_become(agent, {"mlx5_1": ["port_hung"], "mlx5_2": ["port_hung"], "mlx5_5": ["port_down"]})
    assert (nic(agent.status(), "mlx5_1")["state"], agent.fresh(), agent.problems()) == (None, list(range(8)), {})
    assert set(agent.series("gputend_nic_state", "device")) == {port.name for port in ports} - {"mlx5_1", "mlx5_2"}
    [reader] = port_readers(agent)
    settles(lambda: len(os.listdir(f"/proc/{reader}/task")), 3)
    assert host.run("check").stdout.endswith("mlx5_1: port_hung; mlx5_2: port_hung; mlx5_5: port_down\n")

    ports[1].set("active")
    os.kill(reader, signal.SIGKILL)
    faults_become(agent, {"mlx5_2": ["port_hung"], "mlx5_5": ["port_down"]})


def test_counters_that_fail_are_asked_once_and_a_bridges_never(host, ports, serve):
    bridge = Port(host, "bridge", "0010:31:00.0")
    write(bridge.function / "vpd", b"\x82\x00VA\x0fSMDL=SW_MNG")
    bridge.block("counters/link_downed")
    write(ports[0].files / "counters/link_downed", "N/A (no PMA)")
    agent = started(serve, 9)
    ports[0].block("counters/link_downed")
    ports[0].set("down")
    faults_become(agent, {"mlx5_0": ["port_down"]})
    assert nic(agent.status(), "bridge")["state"] == "active"


def test_a_node_gets_a_reader_of_ports_only_with_its_first_port(host, serve):
    Nvidia(host)
    agent = started(serve, 0)
    agent.run("check")
    assert port_readers(agent) == []
    efa = Port(host, "rdmap79s0", "0000:4f:00.0", layer="Unknown")
    settles(lambda: [(each["state"], each["role"]) for each in agent.status()["nics"]], [("present", "compute")])
    assert len(port_readers(agent)) == 1
    efa.remove()
    faults_become(agent, {"rdmap79s0": ["port_gone"]})


def test_dead_firmware_is_the_fault_of_the_cards_compute_ports_until_it_recovers(host, ports, serve):
    [front, *_] = front_end(host)
    agent = started(serve, 12)
    for port in (front, ports[3]):
        host.printk(
            f"mlx5_core {port.address}: poll_health:471:(pid 0): device's health compromised - reached miss count"
        )
    faults_become(agent, {"mlx5_3": ["nic_firmware"]})
    # Neither of these virtual functions speaks for its card.
    host.printk(
        "mlx5_core 0010:04:00.2: firmware version: 28.39.1002", "mlx5_core 0010:01:01.3: Fatal error 1 detected"
    )
    host.printk(
        "NVRM: loading NVIDIA UNIX x86_64 Kernel Module", f"mlx5_core {ports[4].address}: Fatal error 1 detected"
    )
    faults_become(agent, {"mlx5_3": ["nic_firmware"], "mlx5_4": ["nic_firmware"]})
    assert len(agent.status()["faults"]) == 2 and degraded(agent.status()) == [3, 4]
    host.printk(f"mlx5_core {ports[3].address}: mlx5_health_try_recover:345:(pid 7): health recovery succeeded")
    faults_become(agent, {"mlx5_4": ["nic_firmware"]})


def test_a_capture_replays_the_ports_and_the_host(host, ports, serve, scratch):
    front_end(host)
    write(host.root / "sys/devices/system/edac/mc/mc0/ue_count", 1)
    agent = started(serve, 12, expect={"gpus": 9, "nics": {"rate": 400}})
    ports[0].set("down")
    ports[1].remove()
    ports[2].set("active", rate=200)
    faults_become(agent, {"mlx5_0": ["port_down"], "mlx5_1": ["port_gone"], "mlx5_2": ["port_slow"]})
    agent.run("capture", "--output", scratch / "node.json")
    live, replayed = agent.status(), json.loads(gputend("status", "--json", "--from", scratch / "node.json").stdout)
    for each in live["nics"] + replayed["nics"]:
        del each["drops"]
    assert (replayed["nics"], replayed["faults"], degraded(replayed)) == (live["nics"], live["faults"], [0, 1, 2])


def test_drills_of_a_port_the_host_and_a_slow_gpu(serve):
    agent = serve("--simulate", "dgx1-v100").ready()
    assert "no compute port is called" in agent.run("inject", "--port", "eth0", expect=2).stderr
    agent.run("inject", "--port", "mlx5_1", "--host-memory")
    agent.run("inject", "--gpu", 7, "--slow")
    agent.kill()
    agent.start().ready()
    faults_become(agent, {"mlx5_1": ["port_down"]})
    assert degraded(agent.status()) == [2, 3, 7]
    assert agent.run("check").stdout.endswith(
        "host: host_memory_uncorrected (injected); mlx5_1: port_down (injected); GPU 7: clock_slow (injected)\n"
    )
    agent.run("clear", "--node")
    assert (agent.status()["faults"], degraded(agent.status())) == ([], [7])


def set_acs(port, control):
    """On the bridge just above the port, as the second of its extended capabilities."""
    config = bytearray(4096)
    config[0x100:0x104] = (0x148 << 20 | 0x10001).to_bytes(4, "little")
    config[0x148:0x150] = (0x1000D).to_bytes(4, "little") + b"\x7f\0" + control.to_bytes(2, "little")
    write(port / "config", bytes(config))


def test_doctor_looks_for_acs_only_between_a_gpu_and_its_port(host, ports):
    def findings(expect=0):
        found = json.loads(host.run("doctor", "--json", expect=expect).stdout)["findings"]
        return {each["check"]: (each["level"], each["text"]) for each in found}

    assert findings()["acs"] == ("note", "the bridges' ACS settings cannot be read")
    for port in ports:
        for bridge in port.function.parent.parent.glob("ff02:*"):
            set_acs(bridge, 0x11)
        set_acs(port.function.parents[2], 0x1D)  # the root port
    assert findings()["acs"][0] == findings()["iommu"][0] == "ok"
    assert findings()["peer memory"][0] == "note"

    set_acs(ports[2].function.parent, 0x1D)
    write(host.root / "sys/bus/pci/devices/0000:1a:00.0/iommu_group/type", "DMA-FQ")
    write(host.root / "sys/module/nvidia_peermem/version", "550")
    found = findings(expect=1)
    assert found["acs"][0] == "problem" and found["acs"][1].endswith("at ff02:02:01.0")
    assert (found["iommu"][0], found["peer memory"][0]) == ("note", "ok")

    write(host.root / "proc/cpuinfo", "flags\t: fpu hypervisor")
    assert not {"acs", "iommu"} & set(findings())
