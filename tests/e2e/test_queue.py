"""What makes the queue of `gputend run` fit to be shared: cancelling, models, limits, and whose a process is."""

import os
import signal
from functools import partial

import pytest

from harness import settles, write
from harness.host import gputend
from harness.nvidia import MIB, Nvidia
from harness.pod_resources import PodResources
from harness.runs import HOLD, jobs, record, records, waiting

NOBODY = 65534


@pytest.fixture
def serve(serve):
    """A GPU whose sample is three intervals old is passed over, which a busy machine must not bring about."""
    return partial(serve, interval="2s")


def run(agent, *options, **settings):
    return gputend("run", "--socket", agent.socket, *options, "--", "printenv", "GPUTEND_GPUS", **settings)


def test_cancel_ends_a_waiting_job_and_release_does_not(serve, start):
    agent = serve("--simulate", "hgx-h100").ready()
    holder = start(agent, 8)
    holder.gpus()
    first = start(agent, 1).says("waiting for")
    suspended = start(agent, 1).says("came first")
    assert [job["state"] for job in records(agent)] == ["running", "waiting", "waiting"]
    assert f"`gputend cancel {first.job}` ends it" in agent.run("release", first.job, expect=2).stderr
    assert waiting(agent) == [first.job, suspended.job]

    suspended.process.send_signal(signal.SIGSTOP)
    for job in (first, suspended):
        assert agent.run("cancel", job.job).stdout == f"job {job.job} is cancelled\n"
        assert job.says("cancelled while waiting").process.wait(60) == -signal.SIGTERM
    assert (waiting(agent), len(jobs(agent))) == ([], 8)
    assert "no job" in agent.run("cancel", first.job, expect=2).stderr


def test_cancel_ends_every_process_of_a_running_job_and_no_other(serve, start, scratch, as_nobody):
    agent = serve("--simulate", "hgx-h100").ready()
    bystander = start(agent, 1, **as_nobody)
    bystander.gpus()
    # The daemon's lock shows whether it lives.
    write(lock := scratch / "lock", "")
    script = f"exec 9<{lock}; flock 9; setsid -f sleep 600; trap 'exit 7' TERM; echo 1; cat <&0 & wait"
    victim = start(agent, 1, script=script, **as_nobody)
    victim.gpus()
    roots = start(agent, 1)
    roots.gpus()
    assert "only root may cancel" in agent.run("cancel", roots.job, expect=2, **as_nobody).stderr

    agent.run("cancel", victim.job, **as_nobody)
    gputend("--nonblock", lock, "true", program="flock")
    assert victim.process.wait(60) == 7
    assert record(agent, victim.job)["state"] == "cancelled"
    assert jobs(agent) == {0: [bystander.job], 2: [roots.job]}
    assert (bystander.end(), roots.end()) == (0, 0)


def test_cancel_ends_a_process_of_roots_job_that_has_become_another_user(serve, start, scratch, as_nobody):
    agent = serve("--simulate", "hgx-h100").ready()
    write(lock := scratch / "lock", "")
    other = f"setpriv --reuid {NOBODY} sh -c 'echo 1; exec sleep 100'"
    job = start(agent, 1, script=f"exec 9<{lock}; flock 9; {other} & wait")
    job.gpus()
    agent.run("cancel", f"job:{job.job}")
    gputend("--wait", 20, lock, "true", program="flock")


def test_a_job_that_outlasts_its_time_and_ignores_sigterm_is_killed_over_a_restart(serve, start):
    agent = serve("--simulate", "hgx-h100").ready()
    earlier = start(agent, 1)
    earlier.gpus()
    agent.stop()
    agent.configure(interval="2s", batch={"max_time": "2s"})
    stubborn = start(agent.start(), 1, script=f"trap '' TERM; {HOLD}")
    stubborn.says("this job will be ended after 2s").gpus()
    agent.kill()
    agent.configure(interval="2s")  # A job keeps the limit that it started with.
    agent.start()
    assert stubborn.process.wait(60) == 128 + signal.SIGKILL
    stubborn.says("ran out of time")
    assert record(agent, stubborn.job)["state"] == "timed-out"
    assert earlier.end() == 0


def test_a_quiet_run_still_says_why_its_job_died(serve, start):
    agent = serve("--simulate", "hgx-h100").ready()
    cancelled, hit, fine = (start(agent, 1, "--quiet", script=f"({HOLD}); exit 1") for _ in range(3))
    gpus = [job.gpus()[0] for job in (cancelled, hit, fine)]
    agent.run("cancel", cancelled.job)
    agent.run("inject", "--gpu", gpus[1], "--xid", 79)
    assert (hit.end(), fine.end(), fine.errors.read_text()) == (1, 1, "")
    cancelled.says("was cancelled")
    hit.says("GPU FAILED: Xid 79")


def test_a_user_at_the_cap_waits_and_holds_nobody_else_up(serve, start, as_nobody):
    agent = serve("--simulate", "hgx-h100", batch={"max_gpus_per_user": 3}).ready()
    assert "a user may hold 3 GPUs at most" in run(agent, "--gpus", 4, expect=2).stderr
    first = start(agent, 2, **as_nobody)
    first.gpus()
    second = start(agent, 2, **as_nobody).says("nobody holds 2 GPUs, and a user may hold 3 at most")
    assert "waits for 2 GPUs (the user is at the limit)" in agent.run("status").stdout
    assert "only root may release" in agent.run("release", first.job, expect=2, **as_nobody).stderr
    start(agent, 1, **as_nobody).says(f"the next is {second.job}")
    assert len(run(agent, "--gpus", 3).stdout.split(",")) == 3
    first.end()
    assert len(second.gpus()) == 2
    settles(lambda: len(jobs(agent)), 3)


@pytest.fixture
def mixed(host, serve):
    nvidia = Nvidia(host, ["a100"] * 5)
    for index in (0, 2):
        nvidia.set(index, name="NVIDIA A10", memory=f"{23028 * MIB} 0 0")
    return serve().ready(5)


@pytest.mark.parametrize(
    ("options", "gpus"),
    [
        (["--gpus", 3], "1,3,4"),
        (["--gpus", 2, "--model", "a10"], "0,2"),
        (["--gpus", 3, "--model", "*A100*"], "1,3,4"),
        (["--gpus", 3, "--min-memory", "80G"], "1,3,4"),
    ],
)
def test_a_job_gets_one_model_of_the_size_that_it_asks_for(mixed, options, gpus):
    result = run(mixed, *options)
    assert (result.stdout.strip(), "mixes" in result.stderr) == (gpus, False)


def test_mixing_is_said_and_the_impossible_refused(mixed):
    assert "mixes models (GPUs 0 and 2: NVIDIA A10; GPUs 1, 3 and 4: NVIDIA A100" in run(mixed, "--gpus", 5).stderr
    assert run(mixed, "--gpus", 5, "--quiet").stderr == ""
    for options in (["--model", "H100"], ["--min-memory", "80GiB"], ["--gpus", 3, "--model", "A10"]):
        assert "it has 2 NVIDIA A10 (24 GB), 3 NVIDIA A100" in run(mixed, *options, expect=2).stderr
    assert "is not a size" in run(mixed, "--min-memory", 40, expect=2).stderr


def test_a_wait_for_one_model_leaves_the_others_to_later_jobs(mixed, start):
    holder = start(mixed, 1, "--model", "A100")
    holder.gpus()
    large = start(mixed, 3, "--model", "A100").says("held by")
    assert "waits for 3 GPUs of the model A100" in mixed.run("status").stdout
    assert run(mixed, "--gpus", 2).stdout == "0,2\n"
    start(mixed, 1, "--min-memory", "40GB").says(f"the next is {large.job}")
    holder.end()
    assert large.gpus() == [1, 3, 4]


def add_process(host, pid, name, uid, cgroup=None):
    write(host.root / f"proc/{pid}/comm", name)
    if cgroup:
        write(host.root / f"proc/{pid}/cgroup", f"0::{cgroup}")
    os.chown(host.root / f"proc/{pid}", uid, uid)


def users(agent, gpu):
    return {each["pid"]: (each["user"], each["foreign"]) for each in agent.gpu(gpu)["processes"]}


def test_each_process_has_its_user_and_another_users_is_flagged(host, serve, start, as_nobody):
    nvidia = Nvidia(host, ["h100"] * 2)
    agent = serve(interval="500ms").ready(2)
    start(agent, 1, **as_nobody).gpus()
    for pid, name, uid in [(41, "train", NOBODY), (42, "squat", 0), (43, "Xorg", 0), (44, "stray", 54321)]:
        add_process(host, pid, name, uid)
    nvidia.set(0, compute_processes=f"41 {MIB} 42 {68 << 30} 45 {MIB}", graphics_processes="43 100")
    nvidia.set(1, compute_processes="44 100")
    expected = {41: ("nobody", False), 42: ("root", True), 43: ("root", False), 45: (None, False)}
    settles(lambda: users(agent, 0), expected)
    settles(lambda: users(agent, 1), {44: ("54321", False)})
    text = agent.run("status").stdout
    assert "GPU 0 runs process 41 (train) of nobody, " in text
    assert "WARNING: GPU 0 is also used by process 42 (squat) of root, who does not hold it: 68.0 GiB" in text
    assert "GPU 1 is used without a grant by process 44 (stray) of 54321" in text
    assert agent.series("gputend_gpu_foreign_processes") == {"0": 1}


def test_a_process_outside_the_pod_that_holds_the_gpu_is_flagged(host, serve, scratch, as_nobody):
    nvidia = Nvidia(host, ["h100"])
    for pod in ("lab_trainer_1111", "lab_other_2222"):
        (scratch / "pods" / pod).mkdir(parents=True)
    for pid, cgroup in {41: "/kubepods/pod1111/a", 42: "/kubepods/pod2222/b", 43: "/user.slice", 44: None}.items():
        add_process(host, pid, "python", 0, cgroup)
    nvidia.set(0, compute_processes="41 100 42 100 43 100 44 100")
    with PodResources(scratch / "kubelet.sock") as kubelet:
        kubelet.hold("lab", "trainer", "main", "nvidia.com/gpu", nvidia.uuids)
        places = {"pod_resources_socket": str(kubelet.path), "pod_logs_dir": str(scratch / "pods")}
        agent = serve("--metrics-only", kubernetes=places).ready(1)
        settles(lambda: [pid for pid, (_, foreign) in users(agent, 0).items() if foreign], [42, 43])
