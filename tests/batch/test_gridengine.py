"""Allocation and health, with a real sge_qmaster and sge_execd."""

import pytest

from harness import settles, until
from harness.gridengine import PAIRS, capacity, counts, held_back, host_values, queue_is, states
from harness.runs import jobs


@pytest.mark.parametrize("pools", [[], PAIRS], ids=["prefer", "require"])
def test_twelve_jobs_that_touch_no_gpu_never_share_one(cell, batch, pools):
    agent = cell.start(pools=pools)
    sizes = {cell.submit(size): size for size in [1, 2, 1, 1, 2, 2, 1, 1, 2, 1, 2, 2]}
    left = set(sizes)

    def busy():
        running = batch.running()
        return (sum(map(len, running.values())) >= 3 - bool(pools) or running.keys() == left) and running

    while left:
        job = min(until(busy, timeout=120), key=int)
        gpus = cell.gpus(job)
        assert len(set(gpus)) == sizes[job]
        assert not pools or len(gpus) == 1 or gpus in PAIRS[0]["groups"]
        batch.end(job)
        left.remove(job)
    settles(states, {})
    settles(lambda: jobs(agent), {})


def test_under_require_a_job_stays_queued_until_a_pair_is_free(cell):
    agent = cell.start(pools=PAIRS)
    for gpu in (1, 2):
        agent.run("cordon", "--gpu", gpu, "--reason", "a test")
    settles(counts, [1, 2, 2])
    job = cell.submit(2)
    held_back(job, r"offers only h[cl]:gpu=1")
    agent.run("uncordon", "--gpu", 2)
    assert cell.gpus(job) == [2, 3]


def test_sensor_values_show_and_select(cell):
    cell.start()
    expected = {"gpu.0.name": "NVIDIA A100 80GB PCIe", "gpu.1.busId": "0000:2a:00.0", "gpu.0.memfree": "78.109G"}
    settles(lambda: {key: host_values().get(key) for key in expected}, expected)
    assert float(host_values()["gpu.3.temperature"]) == 43
    greedy, modest = (cell.submit(1, "-l", f"gpu.0.memfree={size}") for size in ("100G", "40G"))
    assert cell.gpus(modest) == [0]
    held_back(greedy, "offers only hl:gpu.0.memfree")


def test_a_fault_costs_one_gpu_and_four_raise_the_alarm(cell, batch):
    cell.start(health={"rules": {"relapsing": {"severity": "ignore"}}})
    cell.nvidia.set_uncorrectable(1, 1)
    settles(capacity, 3)
    submitted = [cell.submit(1) for _ in range(4)]
    three = until(lambda: len(running := batch.running()) == 3 and running)
    assert sorted(gpu for job in three for gpu in cell.gpus(job)) == [0, 2, 3]
    (fourth,) = set(submitted) - set(three)
    held_back(fourth, r"offers only h[cl]:gpu=0")
    assert not queue_is("a")
    for gpu in range(4):
        cell.nvidia.set_uncorrectable(gpu, 1)
    until(lambda: queue_is("a"))
    for gpu in range(4):
        cell.nvidia.set_uncorrectable(gpu, 0)
    assert cell.gpus(fourth) == [1]
    assert not queue_is("a")
    settles(capacity, 4)


def test_without_the_agent_other_jobs_run_and_grants_last(cell, batch):
    agent = cell.start()
    staying, leaving = cell.submit(1), cell.submit(1)
    kept, _ = cell.gpus(staying), cell.gpus(leaving)
    agent.stop()
    settles(counts, [0, 0, 4])
    batch.end(leaving)
    late, plain = cell.submit(3), cell.submit(0, "-v", "CUDA_VISIBLE_DEVICES=0")
    assert batch.devices(plain) == []
    agent.start()
    assert sorted(cell.gpus(late) + kept) == [0, 1, 2, 3]
    assert agent.gpu(kept[0])["workloads"][0].items() >= {"job_id": staying, "user": "nobody", "queue": "all.q"}.items()
