"""Prints the batch figures of docs/performance.md, for eight GPUs of the fake NVML."""

import json
import socket
import subprocess
import tempfile
from pathlib import Path

from timing import timed

from harness import GPUTEND
from harness.agent import Agent
from harness.host import Host, gputend
from harness.nvidia import nvlink_pairs

ROUNDS = 300
SHELL_SENSOR = 'while read -r _; do echo begin; for i in $(seq 116); do echo "host:key$i:1"; done; echo end; done'


def reports(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as sensor:

        def report():
            sensor.stdin.write(b"\n")
            while not sensor.stdout.read(65536).endswith(b"end\n"):
                pass

        return timed(ROUNDS, report)


def post(agent, path, **fields):
    body = json.dumps(fields)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(agent.socket))
        connection.sendall(f"POST /api/v1/{path} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        return connection.recv(4096)


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        host = Host(scratch / "host")
        nvlink_pairs(host)
        agent = Agent(scratch / "agent", host, interval="1s").start().ready()

        def grant():
            assert b'"granted":true' in post(agent, "claim", count=2)

        locks = [scratch / "gpu0", scratch / "gpu1"]
        rows = {
            "A sensor report": (
                reports(GPUTEND, "gridengine", "sensor", "--socket", agent.socket),
                reports("sh", "-c", SHELL_SENSOR),
            ),
            "A grant of two GPUs, stored": (
                timed(ROUNDS, grant, undo=lambda: post(agent, "release")),
                timed(
                    ROUNDS,
                    lambda: subprocess.run(["mkdir", *locks], check=True),
                    undo=lambda: [lock.rmdir() for lock in locks],
                ),
            ),
            "`run --gpus 2 -- true`, whole": (
                timed(ROUNDS, lambda: gputend("run", "--socket", agent.socket, "--gpus", 2, "--", "true")),
                timed(ROUNDS, lambda: subprocess.run(["flock", scratch / "lock", "true"], check=True)),
            ),
        }
        agent.stop()
    print("\n| Figure | gputend | Baseline |\n|---|---|---|")
    for figure, cells in rows.items():
        print(f"| {figure} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
