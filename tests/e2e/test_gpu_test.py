"""`gputend test`. The fake runtimes interpret the PTX that the program carries."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD, GPUTEND, need, settles, until, write
from harness.agent import all_healthy_but
from harness.amd import Amd, gpu_metrics_1_7
from harness.host import gputend
from harness.maintenance import BRIEF, history, not_passed, run_test, steps
from harness.nvidia import Nvidia
from harness.runs import Run

BASIC = ["memory", "memory-bandwidth", "copy-from-host", "copy-to-host", "fp32"]
ALL = [*BASIC, "fp16", "bf16"]


def with_cuda(host, *classes):
    nvidia = Nvidia(host, classes)
    nvidia.install_cuda()
    return nvidia


@pytest.mark.parametrize("architecture", [50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121])
def test_ptxas_accepts_the_kernels(architecture, scratch):
    need("ptxas")
    ptx = BUILD / f"kernels.sm_{80 if architecture >= 80 else 50}"
    assert ptx.read_bytes() in GPUTEND.read_bytes()
    subprocess.run(
        ["ptxas", "--warn-on-spills", "-Werror", f"-arch=sm_{architecture}", "-o", scratch / "out", ptx], check=True
    )


def test_good_gpus_pass_each_check_that_they_have(host, serve):
    nvidia = with_cuda(host, "h100", "h100", "t4").wire(lambda *_: "switch")
    nvidia.set(0, sms=2)
    agent = serve(tests=BRIEF).ready(3)
    tests = run_test(agent)
    assert [list(tests[gpu]) for gpu in range(3)] == [[*ALL, "copy-peers", "health"]] * 2 + [[*BASIC, "health"]]
    assert tests[0]["bf16"][1].startswith("exact on 2 SMs") and tests[0]["copy-to-host"][1] == "52.0 GB/s"
    assert history(agent, "test") == [(0, "pass"), (1, "pass"), (2, "pass")]
    assert agent.series("gputend_gpu_last_test_timestamp_seconds", "outcome").keys() == {"pass"}
    assert agent.series("gputend_gpu_last_test_rate", "check")["memory-bandwidth"] == pytest.approx(2.9e12, 0.01)
    assert (agent.gpu(2)["last_test"]["outcome"], agent.gpu(2)["availability"]) == ("pass", "free")

    burn_in = agent.run("test", "--gpu", nvidia.uuids[1], "--level", "Burn-In", "--duration", "3s")
    assert re.search(r"\d+ %; GPU 1 123 W, 41 C", burn_in.stderr)
    assert re.search(r"1 +burn-in +pass", burn_in.stdout) and burn_in.stdout.endswith("PASS: GPU 1\n")


@pytest.mark.parametrize(
    ("defect", "check", "outcome", "words"),
    [
        (
            {"bad_bit": 0x12340},
            "memory",
            "fail",
            r"1 of \d+ cells .*\(1 wrong bit\) at address 0x\w+12340, offset 0x12340",
        ),
        ({"stuck_line": 16}, "memory", "fail", r"4096 of \d+ cells .* offset 0x0$"),
        ({"sms": 2, "bad_fp32_sm": 1}, "fp32", "fail", "^SM 1 computed wrong sums"),
        ({"sms": 2, "bad_tensor_sm": 0}, "fp16", "fail", "^SM 0 computed wrong sums"),
        ({"runtime": "ecc"}, "memory", "fail", "CUDA_ERROR_ECC_UNCORRECTABLE"),
        ({"sms": 2, "bad_tensor_sm": "all"}, "fp16", "unknown", "every SM made the same error in every repeat"),
        ({"runtime": "hang"}, "memory", "unknown", "the GPU did not answer for 4s"),
        ({"runtime": "crash"}, "memory", "unknown", "killed by SIGKILL"),
        ({"runtime": "idle"}, "memory", "unknown", "threads have left no result"),
        ({"runtime": "refuse"}, "start", "unknown", "refused to allocate"),
    ],
    ids=lambda value: "-".join(map(str, [*value.items()][-1])) if isinstance(value, dict) else "",
)
def test_only_wrong_data_withdraws_a_gpu(host, serve, defect, check, outcome, words):
    nvidia = with_cuda(host, "h100")
    nvidia.set(0, **defect)
    agent = serve(tests=BRIEF, health={"hang_timeout": "1s"} if "hang" in defect.values() else {}).ready(1)
    name, (found, detail) = next(iter(not_passed(run_test(agent, expect=1 if outcome == "fail" else 2)[0]).items()))
    assert (name, found) == (check, outcome) and re.search(words, detail), detail
    assert set(agent.rules(0)) == ({"test_failed"} if outcome == "fail" else set())


def test_a_wrong_tensor_layout_in_our_kernels_would_show(host, serve):
    """The program is copied with two registers of each mma.sync swapped."""
    ptx = (BUILD / "kernels.sm_80").read_bytes()
    swapped, count = re.subn(rb"(mma\.sync\S+ \{.*?\}, \{%r\d+, )(%r\d+), (%r\d+)", rb"\1\3, \2", ptx)
    write(program := host.root.parent / "gputend", GPUTEND.read_bytes().replace(ptx, swapped))
    program.chmod(0o755)
    with_cuda(host, "h100")
    wrong = not_passed(run_test(serve(tests=BRIEF, program=program).ready(1), expect=2)[0])
    assert count > 0 and list(wrong) == ["fp16", "bf16"] and "more likely ours" in wrong["bf16"][1]


def test_a_failed_test_outlasts_a_reboot_and_a_test_that_passes(host, serve):
    nvidia = with_cuda(host, "t4")
    nvidia.set(0, bad_bit=0)
    agent = serve(tests=BRIEF).ready(1)
    run_test(agent, expect=1)
    nvidia.set(0, bad_bit=None)
    agent.kill()
    host.reboot()
    run_test(agent.start().ready(1))
    assert agent.healths() == ["unhealthy"]
    agent.run("clear", "--gpu", 0)
    assert agent.healths() == ["healthy"]


def test_slowness_only_degrades(host, serve):
    nvidia = with_cuda(host, *["t4"] * 4)
    nvidia.set(1, host_link_rate=26e9)
    agent = serve(tests=BRIEF).ready(4)
    slow = not_passed(run_test(agent, expect=1)[1])
    assert slow["copy-to-host"] == ("fail", "26.0 GB/s, which is only 50 % of its siblings' rate")
    assert agent.healths() == ["healthy", "degraded", "healthy", "healthy"]
    nvidia.set(1, host_link_rate=None)
    run_test(agent, "--gpu", 1)
    assert agent.healths() == all_healthy_but(count=4)


def test_a_gpu_without_siblings_is_judged_by_its_peak_and_its_past(host, serve):
    nvidia = with_cuda(host, "t4")
    nvidia.set(0, memory_rate=1e12)
    agent = serve(tests=BRIEF).ready(1)
    assert not_passed(run_test(agent, expect=1)[0])["memory-bandwidth"][1].endswith("30 % of the hardware's peak")
    nvidia.set(0, memory_rate=None, multiplication_rate=5e6)
    agent.kill()
    ((name, (_, detail)),) = not_passed(run_test(agent.start().ready(1), expect=1)[0]).items()
    assert name == "fp32" and detail.endswith("50 % of its own best rate")
    agent.run("clear", "--gpu", 0)
    run_test(agent)


def test_a_burn_in_finds_the_gpu_that_slows_down_once_it_is_hot(host, serve):
    with_cuda(host, "t4", "t4", "t4").set(1, launches_until_hot=2)
    agent = serve(tests=BRIEF).ready(3)
    assert not_passed(run_test(agent, "--level", "burn-in", "--duration", "3s", expect=1)[1]).keys() == {"burn-in"}


def test_bad_copies_between_peers_cost_the_one_gpu_that_they_share(host, serve):
    nvidia = with_cuda(host, *["v100"] * 3).wire(lambda *_: "switch")
    for gpu in range(3):
        nvidia.set(gpu, capability="7 0", bad_peer_copies=1 if gpu == 1 else None)
    agent = serve(tests=BRIEF).ready(3)
    assert [checks["copy-peers"][0] for checks in run_test(agent, expect=1).values()] == ["pass", "fail", "pass"]
    assert agent.healths() == all_healthy_but(1, count=3)


def test_it_takes_a_cordoned_gpu_and_none_that_is_in_use(host, serve):
    nvidia = Nvidia(host, ["t4"] * 3)
    loaded = nvidia.install_cuda()
    agent = serve(tests=BRIEF).ready(3)
    job = Run(agent, 1)
    assert job.gpus() == [0]
    nvidia.set(1, compute_processes="4242 1")
    agent.run("cordon", "--gpu", 2, "--reason", "suspect")
    until(lambda: agent.gpu(1)["strays"])
    tests = run_test(agent, "--gpu", "0-1, 2", expect=2)
    job.close()
    assert tests[0] == {"start": ("unknown", f"job:{job.job} holds it")}
    assert tests[1] == {"start": ("unknown", "process 4242 is using it")}
    assert (not_passed(tests[2]), loaded(), history(agent, "test")) == ({}, nvidia.uuids[2:], [(2, "pass")])


def start_test(agent, *options):
    process = subprocess.Popen([GPUTEND, "test", "--socket", agent.socket, *options], stdout=subprocess.PIPE, text=True)
    until(lambda: processes_of_tests(agent))
    return process


def processes_of_tests(agent):
    lists = Path(f"/proc/{agent.process.pid}/task").glob("*/children")
    children = [pid for each in lists for pid in each.read_text().split()]
    return [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "gputend-test\n"]


@pytest.mark.parametrize("end", ["interrupt", "stop", "xid", "kill"])
def test_it_holds_the_gpu_and_can_be_ended(host, serve, end):
    nvidia = with_cuda(host, "t4")
    nvidia.set(0, runtime="hang")
    agent = serve(tests=BRIEF).ready(1)
    test = start_test(agent)
    (child,) = processes_of_tests(agent)
    assert (agent.gpu(0)["availability"], agent.healths(), steps(agent)) == (
        "out-of-service",
        ["healthy"],
        {"GPU 0": "test"},
    )
    assert "it is being tested" in agent.run("test", expect=2).stdout
    gputend("run", "--socket", agent.socket, "--timeout", "1ms", "--", "true", expect=124)
    if end == "interrupt":
        test.send_signal(signal.SIGINT)
    elif end == "stop":
        assert agent.run("test", "--stop").stdout == "stopped 1 test\n"
    elif end == "xid":
        nvidia.signal(0, 48)
    else:
        agent.kill()
        agent.start()
    said = test.communicate(timeout=60)[0]
    assert test.returncode == (1 if end == "xid" else 2)
    assert {"xid": "Xid 48", "kill": "the agent stopped during the test"}.get(end, "it was stopped") in said
    until(lambda: not os.path.exists(f"/proc/{child}/fd/0"))
    assert (agent.rules(0), agent.gpu(0)["holds"]) == (["xid"] if end == "xid" else [], [])


def test_one_gpu_of_a_test_can_be_stopped_and_that_delays_no_grant(host, serve):
    nvidia = with_cuda(host, "t4", "t4", "t4")
    for gpu in (0, 1):
        nvidia.set(gpu, runtime="hang")
    agent = serve(tests=BRIEF).ready(3)
    with ThreadPoolExecutor() as threads:
        test = threads.submit(run_test, agent, "--gpu", "0,1", expect=2)
        try:
            until(lambda: any(each["running"] for each in agent.status()["operations"]))
            agent.run("test", "--stop", "--gpu", 0)
            gputend("run", "--socket", agent.socket, "--timeout", "2s", "--", "true")
        finally:
            for gpu in (0, 1):
                nvidia.set(gpu, runtime=None)
    assert ("unknown", "it was stopped") in test.result()[0].values() and not_passed(test.result()[1]) == {}


def test_a_new_card_is_held_back_until_it_has_been_tested(host, serve):
    nvidia = with_cuda(host, *["t4"] * 4)
    nvidia.set(0, runtime="hang")
    nvidia.set(1, bad_bit=0)
    nvidia.set(2, runtime="refuse")
    nvidia.set(3, compute_processes="4242 1")
    agent = serve(tests={**BRIEF, "new_card": "quick"}).ready(4)
    settles(lambda: [gpu["availability"] for gpu in agent.status()["gpus"]], ["out-of-service"] * 3 + ["held"])
    until(lambda: processes_of_tests(agent))
    agent.kill()  # The next agent makes the test again.
    nvidia.set(0, runtime=None)
    agent.start().ready(4)
    settles(lambda: [set(agent.rules(gpu)) for gpu in range(4)], [set(), {"test_failed"}, {"test_unknown"}, set()])
    assert [agent.gpu(gpu)["availability"] for gpu in range(3)] == ["free", "out-of-service", "free"]

    agent.stop()
    nvidia.set(0, uuid="GPU-new")
    agent.start()
    settles(lambda: history(agent, "test"), [(0, "pass"), (1, "fail"), (2, "unknown"), (0, "pass")])


def test_a_failed_job_has_its_gpu_tested_before_the_next(host, serve):
    nvidia = with_cuda(host, "t4")
    agent = serve(tests={**BRIEF, "after_failed_job": "quick"}).ready(1)
    gputend("run", "--socket", agent.socket, "--", "true")
    assert (steps(agent), history(agent, "test")) == ({}, [])
    nvidia.set(0, bad_bit=0)
    failing = Run(agent, 1, script='echo "$GPUTEND_GPUS"; cat; exit 3')
    failing.gpus()
    following = Run(agent, 1).says("waiting")
    assert failing.end() == 3
    settles(lambda: history(agent, "test"), [(0, "fail")])
    assert agent.gpu(0)["workloads"] == []
    failing.close()
    following.close()


def test_a_test_of_an_idle_gpu_gives_way_to_a_job(host, serve):
    nvidia = with_cuda(host, "t4")
    nvidia.set(0, runtime="hang")
    agent = serve(tests={**BRIEF, "when_idle": "quick", "idle_after": "0s"}).ready(1)
    (child,) = until(lambda: processes_of_tests(agent))
    assert agent.gpu(0)["availability"] == "free"
    job = Run(agent, 1, script=f'test -e /proc/{child} || echo "$GPUTEND_GPUS"; cat')
    assert (job.gpus(), history(agent, "test")) == ([0], [])
    nvidia.set(0, runtime=None)
    job.close()
    settles(lambda: (history(agent, "test"), steps(agent)), ([(0, "pass")], {}))


def test_each_mig_device_is_tested(host, serve):
    nvidia = with_cuda(host, "h100", "h100")
    good, bad = nvidia.partition(0, 3, 2)
    nvidia.set(0, **{"mig1.bad_bit": 0})
    nvidia.set(1, mig_mode="1 1", mig_slots=7)
    tests = json.loads(serve(tests=BRIEF).ready(2).run("test", "--json", expect=1).stdout)["tests"]
    memory = [
        (each["detail"].split(":")[0], each["outcome"]) for each in tests[0]["checks"] if each["name"] == "memory"
    ]
    assert memory == [(good, "pass"), (bad, "fail")]
    assert (tests[1]["outcome"], tests[1]["checks"][0]["detail"]) == (
        "unknown",
        "it is in MIG mode, and has no MIG device",
    )


def test_amd_gpus_are_tested_through_hip(host, serve):
    Amd(host, 4).install_hip(gpu2={"sms": 2, "bad_fp32_sm": 1}, gpu3={"pci": "0000:05:00.0"})
    agent = serve(tests=BRIEF).ready(4)
    tests = run_test(agent, expect=1)
    assert [(list(tests[gpu]), not_passed(tests[gpu])) for gpu in (0, 1)] == [([*ALL, "copy-peers", "health"], {})] * 2
    assert not_passed(tests[2])["fp32"][1].startswith("compute unit 1 computed wrong sums")
    assert tests[3]["start"] == ("unknown", "the runtime has opened the GPU at 0000:05:00.0 instead")
    assert agent.healths() == all_healthy_but(2, count=4)


def test_an_amd_gpu_in_a_slot_of_an_older_generation_is_not_slow(host, serve):
    amd = Amd(host, 1)
    amd.install_hip(gpu0={"host_link_rate": 13e9})
    amd.set(0, "current_link_speed", "8.0 GT/s PCIe")
    amd.set(0, "gpu_metrics", gpu_metrics_1_7(40, gigatransfers=8))
    host.put_behind(amd.addresses[0], {"max_link_width": 16})
    agent = serve(tests=BRIEF).ready(1)
    assert run_test(agent)[0]["copy-to-host"] == ("pass", "13.0 GB/s")


@pytest.mark.release_build
def test_the_pod_of_helm_test_passes_on_a_gpu_that_has_no_kernels(host):
    if os.geteuid() != 0 or subprocess.run(["unshare", "-m", "true"]).returncode != 0:
        pytest.skip("this needs to make a mount namespace")
    Amd(host, 1).install_hip(gpu0={"runtime": "unknown-architecture"})
    script = 'mount -t tmpfs none /dev && touch /dev/kfd && exec "$0" test-visible-gpu'
    result = gputend("-m", "sh", "-c", script, GPUTEND, program="unshare", env=host.environment)
    assert result.stdout == "Opened the GPU, but gputend has no kernels to test it with.\n"


@pytest.mark.release_build
def test_from_a_container_the_hosts_rocm_is_used(host, serve):
    if os.geteuid() != 0 or subprocess.run(["unshare", "-m", "true"]).returncode != 0:
        pytest.skip("this needs to make a mount namespace")
    libraries = Amd(host, 1).install_hip()
    del host.environment["LD_LIBRARY_PATH"]
    script = f"mount -t tmpfs none /opt && ln -s {libraries.parent} /opt/rocm && echo && exec cat"
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as init:
        init.stdout.readline()
        agent = serve(tests=BRIEF).ready(1)
        assert run_test(agent, expect=2)[0]["start"][0] == "unknown"
        (host.root / "proc/1").symlink_to(f"/proc/{init.pid}")
        run_test(agent)


def test_it_needs_no_agent(host, scratch):
    with_cuda(host, "t4").set(0, bad_bit=0)
    result = host.run("test", "--duration", "1ms", "--socket", scratch / "absent", expect=1)
    assert "the results are not kept" in result.stderr and result.stdout.endswith("FAIL: GPU 0\n")
    assert "simulated" in gputend("test", "--simulate", "mi300x", "--duration", "1ms").stdout


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--gpu", ""], "--gpu needs GPUs"),
        (["--gpu", "0,9"], 'no GPU has the index, UUID or PCI address "9"'),
        (["--level", "long"], "quick, standard or burn-in"),
        (["--duration", "5"], "a time with its unit"),
        (["--duration", "0s"], "more than 0"),
    ],
)
def test_a_mistake_is_named(options, complaint):
    assert complaint in gputend("test", "--simulate", "hgx-h100", *options, expect=2).stderr


def test_only_root_may_start_one(serve, as_nobody):
    agent = serve("--simulate", "hgx-h100")
    for command in ("test", "repair"):
        assert "only root" in agent.run(command, "--gpu", 0, expect=2, **as_nobody).stderr
    assert agent.request("POST", "/api/v1/operations", '{"plan": "test"}')[0] == 403
