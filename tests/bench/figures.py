"""Prints the figures of docs/performance.md. `./dev bench [SECONDS]` runs it inside kube-lab.

The GPUs are the fake NVML and a synthetic sysfs tree, so a real driver's own cost is not in these figures.
"""

import gzip
import itertools
import json
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

from bare_plugin import BarePlugin
from footprint import cpu_seconds, pss_mebibytes

from harness import settles
from harness.agent import Agent
from harness.amd import Amd
from harness.cluster import Cluster
from harness.host import Host
from harness.nvidia import DOUBLE_BIT_EVENT, Nvidia
from harness.packages import pack

SECONDS = int(sys.argv[1]) if len(sys.argv) > 1 else 60
SCRAPE_EVERY = 15
ROUNDS = 20
NO_RELAPSES = {"rules": {"relapsing": {"severity": "ignore"}}}


def scrape(port):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    return connection.getresponse().read().decode()


def footprint(pids, port):
    scrape(port)
    before, start = cpu_seconds(pids), time.monotonic()
    for _ in range(SECONDS // SCRAPE_EVERY):
        time.sleep(SCRAPE_EVERY)
        scrape(port)
    share = (cpu_seconds(pids) - before) / (time.monotonic() - start)
    return {"memory (PSS)": f"{pss_mebibytes(pids):.1f} MiB", "CPU, share of a core": f"{100 * share:.3f} %"}


def time_to(condition, cause, pause=0.001):
    start = time.monotonic()
    cause()
    while True:
        try:
            if condition():
                return 1000 * (time.monotonic() - start)
        except (ConnectionError, FileNotFoundError):
            pass
        assert time.monotonic() - start < 30, "it never happened"
        time.sleep(pause)


def spread(milliseconds):
    return f"{statistics.median(milliseconds):.0f} ms, at most {max(milliseconds):.0f}"


def first_scrape(spawn, stop, complete):
    times = []
    for _ in range(ROUNDS):
        times.append(time_to(complete, spawn))
        stop()
    return spread(times)


def command(agent, **fields):
    body = json.dumps(fields)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(agent.socket))
        connection.sendall(f"POST /api/v1/commands HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        assert b"200 OK" in connection.recv(4096)


def time_to_kubelet(resource, cause, undo, pause=0):
    """Until the kubelet has read the new list from the stream and written it to its checkpoint."""

    def healthy():
        return len(Cluster().healthy_at_kubelet(resource))

    chance, times = random.Random(1), []
    for _ in range(ROUNDS):
        time.sleep(pause + chance.random())  # Anywhere between two samples.
        times.append(time_to(lambda: healthy() == 7, cause))
        time_to(lambda: healthy() == 8, undo)
    return spread(times)


def measure_gputend(scratch, make_machine, resource):
    cluster, host = Cluster(), Host(scratch / "host")
    machine = make_machine(host)
    agent = Agent(scratch / "agent", host, cluster.options, interval="1s", health=NO_RELAPSES).start()
    settles(lambda: cluster.counts(resource), (8, 8))
    time.sleep(16)  # The reader of the absent vendor ends, and a new kubelet is asked less often.
    figures = footprint([agent.process.pid, *(pid for pids in agent.readers().values() for pid in pids)], agent.port)

    events = itertools.count(1)

    def set_errors(count):
        for gpu in range(1 if count else 8):
            machine.set_uncorrectable(gpu, count)
        if make_machine is Amd:
            machine.set(0, "ras/event_state", f"current seqno: {next(events)}")

    def signal_next_gpu():
        """Each GPU gets ten quiet seconds, since events that keep coming are followed up less and less often."""
        machine.signal(next(events) % 8, 0, kind=DOUBLE_BIT_EVENT, ecc_uncorrected=1)

    def heal():
        set_errors(0)

    figures["injection to the kubelet"] = time_to_kubelet(
        resource,
        lambda: command(agent, command="inject", gpu="0", lost=True),
        lambda: command(agent, command="clear", gpu="0"),
    )
    if make_machine is Nvidia:
        figures["NVML event to the kubelet"] = time_to_kubelet(resource, signal_next_gpu, heal, pause=1.3)
    figures["polled fault to the kubelet"] = time_to_kubelet(resource, lambda: set_errors(1), heal)
    agent.stop()
    figures["start to first full scrape"] = first_scrape(
        agent.spawn, agent.stop, lambda: scrape(agent.port).count("\ngputend_gpu_temperature_celsius{") == 8
    )
    return figures


def measure_node_exporter():
    running = []

    def spawn():
        options = ["--web.listen-address=127.0.0.1:9100", "--log.level=error"]
        running.append(subprocess.Popen(["prometheus-node-exporter", *options], stderr=subprocess.DEVNULL))

    def stop():
        running[-1].kill()
        running.pop().wait()

    figures = {"start to first full scrape": first_scrape(spawn, stop, lambda: scrape(9100))}
    time_to(lambda: scrape(9100), spawn)
    figures |= footprint([running[-1].pid], 9100)
    stop()
    return figures


def measure_bare_plugin():
    """The kubelet's own part in each of these times."""
    with BarePlugin("example.com/bare") as plugin:
        settles(lambda: Cluster().counts(plugin.resource), (8, 8))
        took = time_to_kubelet(plugin.resource, lambda: plugin.offer(healthy=7), lambda: plugin.offer(healthy=8))
    return {f"{cause} to the kubelet": took for cause in ("injection", "NVML event", "polled fault")}


def measure_size(scratch):
    sizes = [pack(kind, scratch).stat().st_size for kind in ("deb", "rpm", "tar")]
    exporter = gzip.compress(Path(shutil.which("prometheus-node-exporter")).read_bytes())
    print("\n| Compressed | .deb | .rpm | Tarball | node_exporter |\n|---|---|---|---|---|")
    print(f"| Size | {' | '.join(f'{size / 1e6:.1f} MB' for size in [*sizes, len(exporter)])} |")


def measure_kernel_log(scratch):
    """From the start of `serve` to the fault of the log's last line, beside grep on the same file."""
    ordinary = [
        "IPv6: ADDRCONF(NETDEV_CHANGE): veth1234: link becomes ready",
        "NVRM: Xid (PCI:0000:1a:00): 45, pid=1818990, name=python3, Ch 00000001",
        "pcieport 0000:00:03.1: PCIe Bus Error: severity=Correctable, type=Data Link Layer, (Transmitter ID)",
        "NVRM: Xid (PCI:0000:2a:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
    ]
    print("\n| Kernel log | to the last line's fault | peak resident memory | `grep -c Xid` |\n|---|---|---|---|")
    for lines in (1000, 1_000_000):
        host = Host(scratch / f"log-{lines}" / "host")
        nvidia = Nvidia(host)
        host.printk(*ordinary * (lines // 4))
        nvidia.log_xid(7, 119)
        agent = Agent(host.root.with_name("agent"), host, interval="1s")
        took = time_to(lambda agent=agent: agent.gpu(7)["faults"], lambda agent=agent: agent.start().ready(), 0.02)
        peak = int(Path(f"/proc/{agent.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        agent.stop()
        grep = time_to(
            lambda: True, lambda host=host: subprocess.run(["grep", "-c", "Xid", host.log], capture_output=True)
        )
        print(f"| {lines:,} lines | {took:.0f} ms | {peak:.1f} MiB | {grep:.0f} ms |")


def main():
    with tempfile.TemporaryDirectory(dir="/run") as scratch:  # A tmpfs, which is closer to sysfs than a disk.
        columns = {
            "8 NVIDIA GPUs": measure_gputend(Path(scratch, "nvidia"), Nvidia, "nvidia.com/gpu"),
            "8 AMD GPUs": measure_gputend(Path(scratch, "amd"), Amd, "amd.com/gpu"),
            "node_exporter": measure_node_exporter(),
            "A bare plugin": measure_bare_plugin(),
        }
    print(f"\n| Figure | {' | '.join(columns)} |\n|---|---|---|---|---|")
    for name in columns["8 NVIDIA GPUs"]:
        print(f"| {name} | {' | '.join(figures.get(name, '') for figures in columns.values())} |")
    with tempfile.TemporaryDirectory(dir="/run") as scratch:
        measure_kernel_log(Path(scratch))
        measure_size(Path(scratch))


if __name__ == "__main__":
    main()
