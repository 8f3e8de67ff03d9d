"""Prints the scrape figures of docs/performance.md, on fake GPUs."""

import re
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import until
from harness.agent import Agent
from harness.amd import Amd
from harness.host import Host
from harness.nvidia import Nvidia

SECONDS = 10
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: bench\r\n\r\n"


class Client:
    """One connection, read with as little Python as will do."""

    def __init__(self, port):
        self.connection = until(lambda: socket.create_connection(("127.0.0.1", port)))
        self.buffer = bytearray(1 << 24)
        self.size = 0

    def milliseconds(self):
        start, view = time.perf_counter(), memoryview(self.buffer)
        self.connection.sendall(REQUEST)
        size = self.connection.recv_into(view)
        head = bytes(view[: self.buffer.index(b"\r\n\r\n") + 4])
        length = re.search(rb"Content-Length: (\d+)", head)
        while size < len(head) + int(length[1]) if length else view[size - 5 : size] != b"0\r\n\r\n":
            size += self.connection.recv_into(view[size:])
        self.size = size
        return 1000 * (time.perf_counter() - start)


def back_to_back(port):
    client, times, end = Client(port), [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        times.append(client.milliseconds())
    slowest = statistics.quantiles(times, n=100)[-1]
    return (
        f"{client.size // 1000} kB | {statistics.median(times):.2f} ms | {slowest:.2f} ms | {len(times) / SECONDS:,.0f}"
    )


def rendered_anew(agent):
    """Each scrape meets a new snapshot, as one every 15 s does."""
    client, times = Client(agent.port), []
    for _ in range(100):
        time.sleep(0.07)
        times.append(client.milliseconds())
    return f"{client.size // 1000} kB | {statistics.median(times):.2f} ms | {sorted(times)[-2]:.2f} ms"


def with_processes(count):
    def make(host):
        nvidia = Nvidia(host).wire(lambda *_: "switch")
        for index in range(8):
            pids = range(1000 * index + 1, 1000 * index + 1 + count // 8)
            nvidia.set(index, compute_processes=" ".join(f"{pid} 1048576" for pid in pids))

    return make


def measure(scratch, name, make_machine, interval, how):
    host = Host(Path(tempfile.mkdtemp(dir=scratch), "host"))
    make_machine(host)
    agent = Agent(host.root.with_name("agent"), host, interval=interval).start().ready()
    print(f"| {name} | {how(agent)} |")
    agent.stop()


def main():
    plain = {"8 NVIDIA GPUs": with_processes(0), "8 AMD GPUs": Amd}
    larger = {f"{8 * n} AMD partitions": lambda host, n=n: Amd(host, partitions=n) for n in (4, 8)}
    larger |= {f"8 NVIDIA GPUs, {count:,} processes": with_processes(count) for count in (496, 1000)}
    with tempfile.TemporaryDirectory(dir="/run") as scratch:
        print("| Back to back | Size | Median | 99th percentile | Scrapes a second |\n|---|---|---|---|---|")
        for name, make_machine in plain.items():
            measure(scratch, name, make_machine, "1s", lambda agent: back_to_back(agent.port))
        options = ["--web.listen-address=127.0.0.1:9100", "--log.level=error"]
        with subprocess.Popen(["prometheus-node-exporter", *options], stderr=subprocess.DEVNULL) as baseline:
            print(f"| node_exporter | {back_to_back(9100)} |")
            baseline.kill()
        print("\n| Rendered anew | Size | Median | 99th percentile |\n|---|---|---|---|")
        for name, make_machine in (plain | larger).items():
            measure(scratch, name, make_machine, "50ms", rendered_anew)


if __name__ == "__main__":
    main()
