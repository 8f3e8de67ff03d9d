"""A real gmond, on the network of whichever lab this runs in."""

import socket
import subprocess
from contextlib import contextmanager
from xml.etree import ElementTree

from harness import settles, until, write
from harness.nvidia import Nvidia

SETTINGS = """globals { daemonize = no  setuid = no  mute = yes  deaf = no }
cluster { name = "lab" }
udp_recv_channel { bind = 127.0.0.1  port = 8649 }
tcp_accept_channel { bind = 127.0.0.1  port = 8649 }"""


@contextmanager
def gmond(scratch):
    write(scratch / "gmond.conf", SETTINGS)
    with subprocess.Popen(["gmond", "-c", scratch / "gmond.conf"]) as daemon:
        try:
            yield
        finally:
            daemon.kill()


def shown(*names):
    with socket.create_connection(("127.0.0.1", 8649)) as connection:
        metrics = {metric.get("NAME"): metric for metric in ElementTree.parse(connection.makefile("rb")).iter("METRIC")}
    return {name: metrics[name].get("VAL") + metrics[name].get("UNITS") for name in names if name in metrics}


def test_gmond_shows_the_names_of_the_nvml_module_also_after_its_restart(host, serve, scratch):
    nvidia = Nvidia(host)
    nvidia.set(1, name='A "<b>" & more')
    agent = serve(ganglia={"send_to": "127.0.0.1", "interval": "300ms"}).ready()
    until(lambda: "Connection refused" in agent.problems().get("ganglia", ""))
    expected = {"gpu_num": "8", "gpu_use_num": "0", "gpu_driver": "550.163.01", "gpu1_type": 'A "<b>" & more'}
    expected |= {"gpu7_temp": "47C", "gpu0_util": "35%", "gpu0_mem_total": "81559MB", "gpu0_fb_memory": "1024MB"}
    expected |= {"gpu0_sm_clock_report": "1980MHz", "gpu0_power_usage_report": "123W", "gpu0_ecc_sb_error": "7"}
    expected |= {"gpu0_ecc_mode": "ON", "gpu0_pci_id": str(0x233010DE), "gpu0_uuid": nvidia.uuids[0]}
    with gmond(scratch):
        settles(lambda: shown(*expected, "gpu0_fan"), expected)
        settles(agent.problems, {})
    nvidia.set_uncorrectable(2, 1)
    with gmond(scratch):
        settles(lambda: shown("gpu1_healthy", "gpu2_healthy"), {"gpu1_healthy": "1", "gpu2_healthy": "0"})


def test_a_driver_that_loads_late_is_picked_up(host, serve, scratch):
    nvidia = Nvidia(host, installed=False)
    with gmond(scratch):
        serve(ganglia={"send_to": ["127.0.0.1:8649"], "interval": "300ms"})
        until(lambda: shown("gpu_num"))
        assert shown("gpu0_temp") == {}
        nvidia.install()
        settles(lambda: shown("gpu_num", "gpu0_temp"), {"gpu_num": "8", "gpu0_temp": "40C"})
