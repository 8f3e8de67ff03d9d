"""A real slurmctld and slurmd, with four fake GPUs that are linked 0 to 2 and 1 to 3."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import GPUTEND, settles, until, write
from harness.machine import add_sockets
from harness.nvidia import Nvidia
from harness.runs import jobs
from harness.scheduler import call


def node():
    """Whether it is drained, and why."""
    state, reason = call("sinfo", "-hNn", "node1", "-o", "%T|%E").strip().split("|", 1)
    return state.startswith("drain"), reason


def update(*words):
    call("scontrol", "update", "nodename=node1", *words)


@pytest.fixture(scope="module")
def base_settings(lab):
    for hook in ("health", "prolog", "epilog"):
        (lab / f"gputend-slurm-{hook}").symlink_to(GPUTEND)
    hooks = {"HealthCheckProgram": "health", "Prolog": "prolog", "Epilog": "epilog"}
    lines = [f"{key}={lab}/gputend-slurm-{hook}" for key, hook in hooks.items()]
    return "\n".join([(lab / "slurm.conf").read_text(), *lines, "HealthCheckInterval=1"])


def restart_slurm(lab, settings, gres):
    for daemon in ("slurmd", "slurmctld"):
        pid = int((lab / f"{daemon}.pid").read_text())
        os.kill(pid, signal.SIGTERM)
        until(lambda pid=pid: not Path(f"/proc/{pid}").exists())
        (lab / f"{daemon}.log").unlink()
    write(lab / "slurm.conf", re.sub(r"Gres=\S+", re.search(r"Gres=\S+", gres)[0], settings))
    write(lab / "gres.conf", gres.replace("File=/dev/", f"File={lab}/dev/"))
    call("slurmctld", "-c")
    until(lambda: "Running as primary" in (lab / "slurmctld.log").read_text())
    call("slurmd")
    until(lambda: "State=IDLE " in call("scontrol", "show", "node", "node1"))


@pytest.fixture
def nvidia(host):
    machine = Nvidia(host, ["a100"] * 4).wire(lambda gpu, _: gpu ^ 2)
    add_sockets(host, machine.addresses, lambda gpu: ",".join(map(str, range(gpu % 2, 16, 2))))
    return machine


@pytest.fixture
def agent(lab, base_settings, nvidia, serve):
    started = serve(interval="500ms", health={"rules": {"relapsing": {"severity": "ignore"}}}).ready(4)
    restart_slurm(lab, base_settings, started.run("slurm", "gres").stdout)
    yield started
    call("scancel", "--user=root")
    settles(lambda: call("squeue", "-h"), "")


@pytest.fixture
def submit(batch):
    return lambda *options: call("sbatch", "--parsable", "-o", "/dev/null", *options, batch.script).strip()


def test_slurm_accepts_gres_conf_and_gives_linked_pairs(lab, agent, batch, submit):
    assert "Gres=gpu:nvidia_a100_80gb_pcie:4(S:0-1)" in call("scontrol", "show", "node", "node1")
    first, second = submit("--gres=gpu:2"), submit("--gres=gpu:nvidia_a100_80gb_pcie:2")
    given = {job: [int(index) for index in batch.devices(job)] for job in (first, second)}
    assert sorted(given.values()) == [[0, 2], [1, 3]]
    settles(lambda: jobs(agent), {gpu: [job] for job, gpus in given.items() for gpu in gpus})
    assert agent.gpu(0)["workloads"][0].items() >= {"user": "root", "queue": "main"}.items()
    batch.end(first)
    settles(lambda: jobs(agent), {gpu: [second] for gpu in given[second]})
    logs = (lab / "slurmd.log").read_text() + (lab / "slurmctld.log").read_text()
    assert re.findall(r"(?im)^.*(?:error|fatal|warning).*(?:gres|gpu|core|link|prolog|epilog).*$", logs) == []


def test_a_fault_drains_the_node_and_recovery_undrains_it(agent, nvidia):
    nvidia.set_uncorrectable(1, 1)
    settles(node, (True, "gputend: GPU 1 ecc_uncorrectable"))
    agent.run("cordon", "--gpu", 3, "--reason", '" state=down $(reboot)')
    settles(node, (True, "gputend: GPU 1 ecc_uncorrectable; GPU 3 cordoned"))
    agent.run("uncordon", "--gpu", 3)
    nvidia.set_uncorrectable(1, 0)
    settles(node, (False, "none"))


@pytest.mark.parametrize("state", ["drain", "down"])
def test_an_administrators_own_reason_is_left_alone(agent, state):
    update(f"state={state}", "reason=new fans, says gputend: soon")
    before = node()
    for change in (["inject", "--ecc", 1], ["clear"]):
        agent.run(*change, "--gpu", 0)
        assert agent.run("slurm", "health").stderr == ""
        assert node() == before


def test_a_node_whose_state_cannot_be_read_is_left_alone(agent, scratch):
    write(scratch / "scontrol", f'#!/bin/sh\necho "$1" >>{scratch}/calls; echo garbled')
    (scratch / "scontrol").chmod(0o755)
    agent.run("inject", "--gpu", 0, "--ecc", 1)
    assert "shows no state" in agent.run("slurm", "health", env={"PATH": str(scratch)}).stderr
    assert (scratch / "calls").read_text() == "show\n"


def test_the_agents_absence_and_restart_change_nothing(lab, agent, batch, submit):
    agent.stop()
    assert "cannot reach the agent" in agent.run("slurm", "health").stderr
    plain, with_gpu = submit(), submit("--gres=gpu:1")
    assert batch.devices(plain) == ["unset"]
    (gpu,) = batch.devices(with_gpu)
    agent.spawn()
    until(lambda: agent.run("slurm", "health").stderr == "" and len(agent.fresh()) == 4)
    settles(lambda: jobs(agent), {int(gpu): [with_gpu]})
    assert "DRAIN" not in (lab / "slurmctld.log").read_text()
    assert node() == (False, "none")
