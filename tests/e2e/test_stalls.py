"""The agent beside a disk, a log, a user directory or a machine that does not keep up."""

import os
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from harness import GPUTEND, settles, until, write
from harness.agent import Agent, all_healthy_but
from harness.host import gputend
from harness.nvidia import GPU_IS_LOST, Nvidia
from harness.runs import Run, jobs, waiting
from harness.stalls import Stall

preloads = pytest.mark.release_build  # A sanitizer wants to be loaded first.


@preloads
def test_with_a_stalled_disk_faults_are_shown_with_the_problem_and_stored_later(host, serve):
    nvidia, disk = Nvidia(host), Stall(host, "pwrite64")
    agent = serve().ready()
    disk.begin()
    nvidia.signal(2, 79)
    settles(agent.healths, all_healthy_but(2))
    assert "has not returned" in agent.problems()["state"]
    nvidia.set(1, temperature=77)
    settles(lambda: agent.gpu(1)["temperature_celsius"], 77)
    assert "warning: a write" in agent.run("cordon", "--gpu", 3, "--reason", "NaNs").stdout
    disk.end()
    settles(agent.problems, {})
    agent.kill()
    assert agent.start().ready().healths() == all_healthy_but(2, 3)


@preloads
@pytest.mark.parametrize(
    ("function", "delay"),
    # Only the copy for other users is renamed, and a write succeeds without it.
    [pytest.param("pwrite64", 0.6, id="writes fail"), pytest.param("rename", 1.2, id="writes succeed")],
)
def test_the_agent_takes_readings_between_the_writes_to_a_slow_disk(host, serve, function, delay):
    nvidia, disk = Nvidia(host), Stall(host, function, error="EIO", delay=delay)
    agent = serve().ready()
    disk.begin()
    nvidia.signal(2, 48)
    settles(agent.healths, all_healthy_but(2))
    assert disk.is_reached()

    def take_readings():
        for temperature in (61, 62, 63):
            nvidia.log_xid(0, 13)
            nvidia.set(1, temperature=temperature)
            settles(lambda: agent.gpu(1)["temperature_celsius"], temperature)

    until(lambda: not disk.was_reached_during(take_readings))
    disk.end()
    settles(agent.problems, {})
    agent.kill()
    assert agent.start().ready().healths()[2] == "unhealthy"


def test_with_a_full_log_pipe_the_agent_goes_on_and_writes_its_lines_later(host, scratch):
    nvidia, (reader, writer) = Nvidia(host), os.pipe()
    with (
        suppress(BlockingIOError),
        open(os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe,
    ):
        while pipe.write(b"x" * 4096):
            pass
    agent = Agent(scratch / "agent", host)
    command = [GPUTEND, "serve", "--listen", "127.0.0.1:0", "--socket", agent.socket, "--state-dir", agent.state_dir]
    with subprocess.Popen(
        [*command, "--config", agent.config, *host.options], stderr=writer, env=host.environment
    ) as process:
        try:
            until(agent.socket.exists)
            nvidia.set(2, fail=GPU_IS_LOST)
            until(lambda: "GPU 2: gpu_lost" in agent.run("check", expect=None).stdout)
            with open(reader) as log:
                assert any("gpu_lost" in line for line in log)
        finally:
            process.kill()


@preloads
def test_with_a_log_file_on_a_stalled_disk_the_agent_goes_on_and_writes_its_lines_later(host, serve):
    nvidia, disk = Nvidia(host), Stall(host, "write", when="(long)a == 2")
    agent = serve().ready()
    disk.begin()
    nvidia.signal(1, 79)
    until(disk.is_reached)
    nvidia.signal(2, 48)
    settles(agent.healths, all_healthy_but(1, 2))
    disk.end()
    until(lambda: "Xid 48" in agent.log)


@pytest.mark.release_build
def test_600_waiting_jobs_leave_the_sensor_its_answer(host, serve):
    Nvidia(host).wire(lambda *_: "switch")
    agent = serve(interval="1s").ready()
    agent.run("cordon", "--gpu", 0, "--reason", "so that all wait")
    command = [GPUTEND, "run", "--socket", agent.socket, "--quiet", "--gpus", "8", "--", "true"]
    with ExitStack() as jobs_that_wait:
        for _ in range(600):
            jobs_that_wait.callback(jobs_that_wait.enter_context(subprocess.Popen(command)).kill)
        settles(lambda: len(waiting(agent)), 600, 60)
        for _ in range(20):
            assert ":gpu_usable:7\n" in agent.run("gridengine", "sensor", "--once").stdout


@preloads
def test_a_stalled_agent_serves_no_reading_and_stops_feeding_the_watchdog(host, serve, scratch):
    Nvidia(host)
    stall = Stall(host, "poll")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(scratch / "notify"))
        systemd.settimeout(30)
        host.environment |= {"NOTIFY_SOCKET": str(scratch / "notify"), "WATCHDOG_USEC": "4000000"}
        agent = serve().ready()
        assert [systemd.recv(64) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        stall.begin()
        settles(lambda: agent.series("gputend_gpu_temperature_celsius"), {})
        assert "the agent has stalled" in agent.run("check", expect=2).stdout
        systemd.setblocking(False)
        fed = 0
        with suppress(BlockingIOError):
            while systemd.recv(64):
                fed += 1
        assert fed < 9, "it was fed each second of the ten"
        stall.end()
    agent.ready()


@preloads
def test_a_slow_search_of_the_processes_stops_neither_the_sensor_nor_a_job(host, serve):
    Nvidia(host)
    search = Stall(host, "openat", when='strstr((char*)b, "/limits")')
    agent = serve().ready()
    with closing(Run(agent, 1)) as ending:
        assert ending.gpus() == [0]
        search.begin()
        ending.process.stdin.close()
        until(search.is_reached)
        with closing(Run(agent, 1)) as run:
            assert run.gpus() != [0]
            until(lambda: ":gpu_usable:8\n" in agent.run("gridengine", "sensor", "--once").stdout)
            search.end()
    settles(lambda: jobs(agent), {})


@preloads
def test_a_user_directory_that_hangs_stops_neither_the_sensor_nor_a_job(host, serve):
    Nvidia(host)
    directory = Stall(host, "getpwuid_r")
    agent = serve(interval="2s").ready()
    directory.begin()
    with closing(Run(agent, 1)) as run:
        until(directory.is_reached)
        assert run.gpus() == [0]
        until(lambda: ":gpu_usable:8\n" in agent.run("gridengine", "sensor", "--once").stdout)
        assert agent.gpu(0)["workloads"][0]["user"] == str(os.getuid())
    directory.end()


def test_samples_that_waited_through_a_pause_are_not_fresh(host, serve):
    nvidia = Nvidia(host, ["h100"] * 2)
    count = nvidia.count_calls()
    agent = serve().ready(2)

    def pass_samples(number):
        goal = count()["nvmlDeviceGetPowerUsage"] + number
        until(lambda: count()["nvmlDeviceGetPowerUsage"] >= goal)

    agent.process.send_signal(signal.SIGSTOP)
    nvidia.set(0, temperature=55)
    pass_samples(6)
    nvidia.set(0, hang="all")
    nvidia.set(1, temperature=66)
    pass_samples(12)  # Those of GPU 1 mark more time than a sample stays fresh.
    agent.process.send_signal(signal.SIGCONT)
    gpus = until(lambda: (now := agent.status()["gpus"])[1]["temperature_celsius"] == 66 and now)
    assert gpus[0]["temperature_celsius"] is None


@pytest.mark.release_build  # A sanitizer needs descriptors of its own.
def test_out_of_descriptors_a_running_job_keeps_its_gpu(host, serve):
    Nvidia(host, ["h100"])
    agent = serve(interval="2s").ready(1)
    pid, limits = agent.process.pid, resource.getrlimit(resource.RLIMIT_NOFILE)

    def wakes():
        """Each of the agent's threads counts the times that it has gone to sleep."""
        statuses = (file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/status"))
        return sum(int(text.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for text in statuses)

    with closing(Run(agent, 1)) as run:
        assert run.gpus() == [0]
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (8, limits[1]))
        goal = wakes() + 25  # Several seconds' worth, in each of which the agent looks for ended jobs.
        until(lambda: wakes() > goal)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        assert jobs(agent) == {0: [run.job]}


@pytest.mark.release_build
def test_out_of_descriptors_the_health_services_first_client_does_not_end_the_agent(host, serve):
    Nvidia(host, ["h100"])
    agent = serve().ready(1)
    pid, limits = agent.process.pid, resource.getrlimit(resource.RLIMIT_NOFILE)
    first_free = min(set(range(1000)) - set(map(int, os.listdir(f"/proc/{pid}/fd"))))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (first_free + 1, limits[1]))  # It can accept, and no more.
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        client.connect(f"{agent.socket}.grpc")
        assert client.recv(1) == b""
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert "healthy" in gputend("metricsclient", "--socket", f"unix://{agent.socket}.grpc").stdout


@pytest.mark.release_build
def test_with_few_descriptors_a_grpc_client_gives_an_error(scratch):
    def few():
        resource.setrlimit(resource.RLIMIT_NOFILE, (4, 4))

    result = gputend("metricsclient", "--socket", f"unix://{scratch}/none", expect=2, preexec_fn=few)
    assert "Too many open files" in result.stderr


def test_run_gives_up_on_a_stopped_agent(host, serve):
    Nvidia(host)
    agent = serve().ready()
    agent.process.send_signal(signal.SIGSTOP)
    command = ["run", "--socket", agent.socket, "--timeout", "1s", "--", "true"]
    assert "gave up on 1 GPU after 1s: the agent does not answer" in gputend(*command, expect=124).stderr


def test_a_gpu_that_hangs_while_its_compute_mode_is_set_delays_no_other_grant(host, serve, scratch):
    nvidia = Nvidia(host, ["h100"] * 2)
    for index in range(2):
        write(scratch / f"mode{index}", 0)
        nvidia.set(index, compute_mode_file=scratch / f"mode{index}")
    nvidia.set(0, hang="nvmlDeviceGetComputeMode")
    agent = serve(interval="2s", batch={"exclusive": True}).ready(2)
    with ExitStack() as runs:
        first = runs.enter_context(closing(Run(agent, 1)))
        settles(lambda: jobs(agent), {0: [first.job]})
        assert runs.enter_context(closing(Run(agent, 1))).gpus() == [1]
        assert agent.problems() == {}, "the first GPU's call has not timed out yet"


def test_another_user_cannot_open_the_database_to_lock_it(host, serve, as_nobody):
    Nvidia(host)
    agent = serve().ready()
    agent.stop()
    files = [agent.state_dir / f"state.db{suffix}" for suffix in ("", "-wal", "-shm")]
    for file in files:
        file.chmod(0o644)  # As an earlier release left them.
    agent.start().ready()
    for file in files:
        assert "Permission denied" in gputend(file, **{**as_nobody, "program": "cat"}, expect=1).stderr


@pytest.mark.parametrize("change", ["before", "after"])
def test_a_state_directory_that_is_removed_is_written_anew(host, serve, change):
    Nvidia(host)
    agent = serve().ready()
    if change == "before":
        agent.run("cordon", "--gpu", 2, "--reason", "NaNs")
    shutil.rmtree(agent.state_dir)
    if change == "after":
        agent.run("cordon", "--gpu", 2, "--reason", "NaNs")
    agent.kill() if change == "after" else agent.stop()
    assert agent.start().ready().healths() == all_healthy_but(2)


def test_a_name_from_a_later_release_is_not_taken_for_corruption(host, serve):
    Nvidia(host).log_xid(0, 13)
    agent = serve().ready()
    until(agent.events)
    agent.stop()
    with closing(sqlite3.connect(agent.state_dir / "state.db")) as database, database:
        database.execute("UPDATE events SET kind = 'of-the-future'")
    assert '"of-the-future", which only a later gputend knows' in agent.start().problems()["state"]
    assert not list(agent.state_dir.glob("*corrupt*"))


def test_run_can_be_turned_off_or_kept_for_groups(host, serve, as_nobody):
    Nvidia(host)
    agent = serve(interval="2s", batch={"run_groups": ["no-such-group", "video"]}).ready()
    command = ["run", "--socket", agent.socket, "--", "true"]
    assert (
        "only for members of no-such-group or video" in gputend(*command, **as_nobody, extra_groups=[], expect=2).stderr
    )
    gputend(*command, **as_nobody, extra_groups=["video"])
    gputend(*command)
    agent.configure(interval="2s", batch={"run": False})
    agent.process.send_signal(signal.SIGHUP)
    until(lambda: "turned off" in gputend(*command, expect=None).stderr)
    assert waiting(agent) == []


def test_run_serves_a_pool_of_more_gpus_than_the_search_takes(host, serve):
    nvidia = Nvidia(host, ["t4"] * 64)
    for gpu in nvidia.gpus:
        gpu["temperature"] = 40
    nvidia.save()
    agent = serve(interval="5s").ready(64)
    with closing(Run(agent, 63)) as most, ExitStack() as runs:
        assert len(most.gpus()) == 63
        assert len(runs.enter_context(closing(Run(agent, 1))).gpus()) == 1


@pytest.mark.release_build  # A sanitizer reserves terabytes.
def test_a_file_of_brackets_is_refused_in_little_memory(scratch):
    write(scratch / "config.yaml", b"[" * (1 << 20))
    command = ["-c", 'ulimit -d 100000; exec "$@"', "sh", GPUTEND, "check", "--simulate", "mi300x"]
    assert "nested deeper" in gputend(*command, "--config", scratch / "config.yaml", program="sh", expect=2).stderr


def test_a_compute_test_that_fails_is_noticed_where_sigchld_was_ignored(host):
    nvidia = Nvidia(host, ["h100"])
    nvidia.install_cuda()
    nvidia.set(0, bad_bit=64)
    result = host.run("doctor", "--compute", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN), expect=1)
    assert "came back wrong" in result.stdout
