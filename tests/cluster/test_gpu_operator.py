"""Beside NVIDIA's GPU Operator, whose part is played by setting the labels that it would."""

import pytest

from harness import settles, until
from harness.amd import Amd
from harness.cluster import kubectl
from harness.nvidia import Nvidia

OPERAND, STATE = "nvidia.com/gpu.deploy.dcgm-exporter", "nvidia.com/gpu-driver-upgrade-state"


@pytest.fixture
def label(cluster):
    return lambda *pairs: kubectl("label", "node", cluster.name, "--overwrite", *pairs)


def detached(agent):
    """The details of NVIDIA's detaches, by their subject."""
    faults = [fault for fault in agent.status()["faults"] if (fault["vendor"], fault["rule"]) == ("nvidia", "detached")]
    return {fault["subject"]: fault["detail"] for fault in faults}


@pytest.mark.parametrize("mode", [[], ["--metrics-only"]], ids=["plugin", "metrics-only"])
def test_only_nvidias_driver_is_detached_until_the_new_one_is_ready(cluster, host, deploy, label, mode):
    Nvidia(host, ["h100"] * 2), Amd(host, 2)
    label(f"{OPERAND}=true")
    agent = deploy(*mode).ready(4)
    label(f"{OPERAND}=paused-for-driver-upgrade", f"{STATE}=pod-restart-required")
    settles(lambda: sorted(agent.readers()), ["amd"])
    settles(lambda: {gpu["vendor"] for gpu in agent.status()["gpus"] if gpu["health"] == "healthy"}, {"amd"})

    label(f"{OPERAND}=true")
    until(lambda: STATE in detached(agent).get("automatic", ""))
    assert sorted(agent.readers()) == ["amd"]
    label(f"{STATE}=validation-required")
    settles(agent.ready(4).healths, ["healthy"] * 4)


def test_an_operators_detach_outlasts_it_and_an_attach_ends_it(cluster, host, deploy, label):
    Nvidia(host, ["h100"] * 2)
    agent = deploy().ready(2)
    agent.run("detach", "--gpu", 1)
    agent.run("detach")
    label(f"{OPERAND}=paused-for-mig-change")
    settles(lambda: set(detached(agent)), {None, "automatic"})

    # The pause ends while there is no agent.
    agent.kill()
    label(f"{OPERAND}=true")
    agent.start()
    settles(lambda: set(detached(agent)), {None})
    assert "detached" in agent.rules(1)

    label(f"{OPERAND}=paused-for-driver-upgrade")
    until(lambda: "automatic" in detached(agent))
    agent.run("attach")
    settles(agent.ready(2).healths, ["healthy"] * 2)


def test_a_node_that_cannot_be_read_is_a_problem_and_not_a_lost_change(cluster, host, deploy, label):
    Nvidia(host, ["h100"] * 2)
    agent = deploy().ready(2)
    label(f"{OPERAND}=paused-for-driver-upgrade")
    until(lambda: "automatic" in detached(agent))
    keys = [f"crowd-{number}" for number in range(1025)]
    kubectl("annotate", "node", cluster.name, *(f"{key}=1" for key in keys))
    try:
        label(f"{OPERAND}=true")
        until(lambda: "more than the limit of 1024 keys" in agent.problems().get("gpu_operator", ""))
    finally:
        kubectl("annotate", "node", cluster.name, *(f"{key}-" for key in keys))
    settles(lambda: (detached(agent), "gpu_operator" in agent.problems()), ({}, False))
