"""The Grid Engine of tests/lab/gridengine-lab, with four fake GPUs in linked pairs."""

import re

from harness import settles, until, write
from harness.host import gputend
from harness.scheduler import NOBODY, call

PAIRS = [{"groups": [[0, 1], [2, 3]], "rule": "require"}]
QUEUE = "all.q@node1"


def host_values():
    return dict(re.findall(r"h[lc]:(\S+)=(.*\S)", call("qhost", "-F", "-h", "node1")))


def counts():
    return [float(host_values().get(key, -1)) for key in ("gpu", "gpu_usable", "gpu_unhealthy")]


def capacity():
    return int(re.search(r"complex_values +gpu=(\d+)", call("qconf", "-se", "node1"))[1])


def queue_is(state):
    return "all.q" in call("qstat", "-f", "-qs", state)


def states():
    return {line.split()[0]: line.split()[4] for line in call("qstat", "-u", "*").splitlines()[2:]}


def held_back(job, cause):
    until(lambda: re.search(cause, call("qstat", "-j", job)))


def set_hook(name, command):
    call("qconf", "-mattr", "queue", name, command, QUEUE)


def script(path, text):
    write(path, f"#!/bin/sh\n{text}")
    path.chmod(0o755)
    return path


class Cell:
    def __init__(self, lab, batch, serve, nvidia):
        self.config, self.batch, self.serve, self.nvidia = lab / "etc/config.yaml", batch, serve, nvidia
        write(self.config, "")

    def setup(self, *options):
        return gputend("gridengine", "setup", "--config", self.config, "--wait", "1s", *options).stdout

    def start(self, **settings):
        agent = self.serve(interval="1s", **settings).ready(4)
        self.setup("--apply")
        settles(counts, [4, 4, 0])
        return agent

    def submit(self, gpus, *options):
        directory = self.batch.directory
        words = ["-terse", "-b", "y", "-shell", "n", "-wd", directory, "-j", "y", "-o", directory / "output", *options]
        words += ["-l", f"gpu={gpus}"] if gpus else []
        return call("qsub", *words, self.batch.script, cwd=directory, **NOBODY).strip().split(".")[0]

    def gpus(self, job):
        return [self.nvidia.uuids.index(uuid) for uuid in self.batch.devices(job)]

    def says(self, text):
        until(lambda: text in (self.batch.directory / "output").read_text())
