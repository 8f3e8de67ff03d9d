"""Our own part of a repair, and the idle agent's memory after many, with 8 fake GPUs whose reset takes no time."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from full_history import fill_history
from timing import timed

from harness import until, write
from harness.agent import Agent
from harness.host import Host
from harness.maintenance import BRIEF
from harness.nvidia import Nvidia

ROUNDS = 20


def private_kibibytes(agent):
    time.sleep(62)  # The agent returns freed memory once a minute.
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{agent.process.pid}/status").read_text())[1])


def main():
    with tempfile.TemporaryDirectory() as scratch:
        host = Host(Path(scratch, "host"))
        nvidia = Nvidia(host, ["t4"] * 8).allow_resets()
        settings = {
            "tests": {**BRIEF, "after_repair": "off"},
            "health": {"rules": {"relapsing": {"severity": "ignore"}}},
        }
        agent = fill_history(Agent(Path(scratch), host, interval="1s", **settings).start().ready())

        def break_gpu():
            nvidia.set_uncorrectable(0, 1)
            until(lambda: agent.rules(0))

        def reset_alone():
            command = [host.driver_root / "usr/bin/nvidia-smi", "--gpu-reset", "-i", nvidia.addresses[0]]
            subprocess.run(command, env=host.environment, check=True)

        try:
            memory = [private_kibibytes(agent)]
            for _ in range(2):
                repair = timed(
                    ROUNDS, lambda: agent.run("repair", "--gpu", 0), break_gpu, lambda: agent.run("test", "--gpu", 0)
                )
                memory.append(private_kibibytes(agent))
        finally:
            agent.stop()
        write(nvidia.setting(0, "persistence"), 0)
        print(f"`gputend repair` without its test (goal: 2 s): {repair}")
        print(f"The fake nvidia-smi alone: {timed(ROUNDS, reset_alone)}")
        print(f"The idle agent's private memory, at first and after each {ROUNDS} repairs and tests: {memory} KiB")


if __name__ == "__main__":
    main()
