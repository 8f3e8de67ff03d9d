"""`gputend repair` and `actions.repair` on a plain host, and `gputend report`."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from fcntl import F_GETFL

import pytest

from harness import GPUTEND, settles, until, write
from harness.agent import all_healthy_but
from harness.amd import Amd
from harness.maintenance import BRIEF, history, repair_steps, run_repair, run_test, steps
from harness.nvidia import GPU_IS_LOST, Nvidia
from harness.runs import Run
from harness.stalls import Stall

SETTINGS = [1, 3, 500_000]
BY_ITSELF = {"repair": "on", "hold": "0s"}
IMPATIENT = {"hang_timeout": "2s"}


@pytest.fixture
def nvidia(host):
    return Nvidia(host, ["t4"] * 2).allow_resets()


def old_pair(host):
    """Two GPUs that are reset together."""
    nvidia = Nvidia(host, ["v100"] * 2).wire(lambda gpu, _: gpu ^ 1).allow_resets()
    for gpu in range(2):
        nvidia.set(gpu, capability="7 0")
    return nvidia


def break_gpu(nvidia, agent, gpu=0):
    nvidia.set_uncorrectable(gpu, 1)
    nvidia.signal(gpu, 48)
    until(lambda: "Xid 48" in agent.log)


def start_repair(agent, gpu=0):
    command = [GPUTEND, "repair", "--gpu", str(gpu), "--socket", agent.socket]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def fault(agent, rule, gpu=0):
    (found,) = (each for each in agent.gpu(gpu)["faults"] if each["rule"] == rule)
    return found


def test_a_repair_by_hand_resets_restores_tests_and_returns(nvidia, serve, scratch):
    def hook(name):
        return ["/bin/sh", "-c", f"cat {nvidia.setting(0, 'persistence')} - >{scratch}/{name}"]

    agent = serve(tests=BRIEF, actions={"before_reset": hook("before"), "after_reset": hook("after")}).ready(2)
    break_gpu(nvidia, agent)
    order = ["hold", "drain", "save-settings", "before-hook", "detach", "persistence-off", "reset"]
    order += ["restore-settings", "after-hook", "attach", "test", "return"]

    def outcomes(*options):
        return [(step["name"], step["outcome"]) for step in repair_steps(agent, 0, *options)]

    assert (outcomes("--dry-run"), nvidia.resets()) == ([(step, "dry-run") for step in order], [])
    assert outcomes() == [(step, "pass") for step in order]
    assert (nvidia.resets(), nvidia.settings(0), agent.healths()) == ([[0]], SETTINGS, ["healthy"] * 2)
    assert (history(agent, "repair"), history(agent, "test")) == ([(0, "pass")], [(0, "pass")])
    assert agent.series("gputend_gpu_last_repair_timestamp_seconds", "outcome").keys() == {"pass"}
    told = (scratch / "after").read_text()
    assert (told[0], json.loads(told[1:])["gpus"][0]["uuid"]) == ("1", nvidia.uuids[0])


def test_by_itself_it_waits_for_the_gpus_job_and_for_no_other(nvidia, serve):
    agent = serve(tests=BRIEF, actions=BY_ITSELF).ready(2)
    victim = Run(agent, 1)
    victim.gpus()
    neighbour = Run(agent, 1)
    neighbour.gpus()
    break_gpu(nvidia, agent)
    until(lambda: f"waiting: GPU 0: job:{victim.job} holds it" in agent.run("status").stdout)
    assert nvidia.resets() == []
    victim.close()
    settles(lambda: history(agent, "repair"), [(0, "pass")])
    assert [gpu["availability"] for gpu in agent.status()["gpus"]] == ["free", "held"]
    assert "nothing caps how many nodes repair at once" in agent.log
    assert neighbour.end() == 0
    neighbour.close()


def test_by_default_and_in_a_dry_run_nothing_is_reset(nvidia, serve):
    agent = serve(actions={**BY_ITSELF, "repair": "dry-run"}).ready(2)
    break_gpu(nvidia, agent)
    until(lambda: "dry run: would reset 1 GPU for" in agent.log)
    assert (nvidia.resets(), steps(agent), agent.series("gputend_actions_total", "action")) == ([], {}, {"repair": 1})


def test_a_card_has_a_budget_of_repairs(nvidia, serve):
    agent = serve(tests={"after_repair": "off"}, actions={**BY_ITSELF, "repair_attempts": 1}).ready(2)
    break_gpu(nvidia, agent)
    settles(lambda: history(agent, "repair"), [(0, "pass")])
    agent.kill()
    nvidia.set_uncorrectable(0, 2)
    agent.start()
    until(lambda: "will not repair GPU 0 (it has had 1 repair in 7d" in agent.log)
    assert nvidia.resets() == [[0]]
    run_repair(agent, 0)


def test_the_sites_command_runs_only_for_what_a_repair_leaves(nvidia, serve, scratch):
    command = {"command": "on", "program": ["/bin/sh", "-c", f"cat >>{scratch}/calls"]}
    agent = serve(tests=BRIEF, actions=BY_ITSELF | command).ready(2)
    nvidia.set(1, bad_bit=0)
    for gpu in (0, 1):
        nvidia.set_uncorrectable(gpu, 1)
    call = json.loads(until(lambda: (scratch / "calls").read_text()))
    assert [each["index"] for each in call["gpus"]] == [1] and (1, "fail") in history(agent, "repair")
    settles(lambda: sorted(history(agent, "repair")), [(0, "pass"), (1, "fail")])


def test_a_refused_reset_names_what_is_in_the_way(host, nvidia, serve):
    agent = serve(tests=BRIEF, actions=BY_ITSELF).ready(2)
    write(host.root / "proc/77/comm", "Xorg")
    (host.root / "proc/77/fd").mkdir()
    (host.root / "proc/77/fd/9").symlink_to(f"/dev/nvidia{nvidia.minors[0]}")
    (host.root / "sys/module/nvidia_drm").mkdir(parents=True)
    with nvidia.setting(0, "node").open():
        break_gpu(nvidia, agent)
        settles(lambda: history(agent, "repair"), [(0, "fail")])
    failure = fault(agent, "not_repaired")
    assert "process 77 (Xorg), the module nvidia_drm" in failure["detail"] and "In use by another" in failure["detail"]
    assert (failure["action"], nvidia.settings(0), nvidia.resets(), steps(agent)) == ("reboot", SETTINGS, [[0]], {})
    run_repair(agent, 0)
    assert agent.rules(0) == []


@pytest.mark.parametrize(
    ("state", "step", "words", "action"),
    [
        ({"reset": "hang"}, "reset", "nvidia-smi did not end within 2s", "reboot"),
        ({"reset": "useless"}, "attach", "ecc_uncorrectable is still open", "reboot"),
        ({"bad_bit": 0}, "test", "came back wrong", "reboot"),
        ({"runtime": "crash"}, "test", "killed by SIGKILL", "inspect"),
    ],
    ids=["hangs", "useless", "wrong-data", "untestable"],
)
def test_a_repair_that_fails_leaves_the_gpu_out_with_the_reason(nvidia, serve, state, step, words, action):
    hang = state.get("reset") == "hang"
    agent = serve(tests=BRIEF, health=IMPATIENT, actions={"reset_timeout": "2s" if hang else "1m"}).ready(2)
    break_gpu(nvidia, agent)
    nvidia.set(0, **state)
    done = run_repair(agent, 0, expect=1)
    assert words in done[step][1] and words in fault(agent, "not_repaired")["detail"]
    assert done.get("reboot") == (("skipped", "actions.reboot is off") if action == "reboot" else None)
    assert (fault(agent, "not_repaired")["action"], nvidia.settings(0)) == (action, SETTINGS)


@pytest.mark.parametrize("helps", [True, False])
def test_if_a_reset_is_not_enough_it_reboots_once(host, nvidia, serve, scratch, helps):
    reboot = {"reboot": "on", "reboot_program": ["/bin/sh", "-c", f"cat >>{scratch}/reboots"]}
    agent = serve(tests=BRIEF, actions=BY_ITSELF | reboot).ready(2)
    nvidia.set(0, bad_bit=0)
    agent.run("cordon", "--gpu", 0, "--reason", "so that the job gets GPU 1")
    job = Run(agent, 1)
    job.gpus()
    agent.run("uncordon", "--gpu", 0)
    break_gpu(nvidia, agent)
    until(lambda: f"waiting: GPU 1: job:{job.job} holds it" in agent.run("status").stdout)
    assert not (scratch / "reboots").exists()
    job.close()
    until(lambda: steps(agent).get("GPU 0") == "boot")

    agent.kill()
    host.reboot()
    write(nvidia.setting(0, "persistence"), 0)
    nvidia.set(0, bad_bit=None if helps else 0)
    agent.start()
    settles(lambda: history(agent, "repair"), [(0, "pass" if helps else "fail")])
    assert (agent.healths(), nvidia.settings(0)) == (all_healthy_but(*[] if helps else [0], count=2), SETTINGS)
    assert (nvidia.resets(), len((scratch / "reboots").read_text().splitlines()), steps(agent)) == ([[0]], 1, {})
    if not helps:
        assert fault(agent, "not_repaired")["action"] == "replace"
        assert "must be replaced" in run_repair(agent, 0, expect=1)["hold"][1]


STALLS = {
    "save-settings": {"hang": "nvmlDeviceGetPersistenceMode"},
    "persistence-off": {"hang": "nvmlDeviceSetPersistenceMode"},
    "reset": {"reset": "hang"},
    "restore-settings": {"hang": "nvmlDeviceSetPowerManagementLimit"},
    "test": {"runtime": "hang"},
}


@pytest.mark.parametrize(("step", "reboot"), [*((step, False) for step in STALLS), ("reset", True)])
def test_a_kill_at_any_step_loses_no_setting_and_repeats_no_reset(host, nvidia, serve, step, reboot):
    """The unit tests kill the agent at every step. These are the ones that have a child process."""
    agent = serve(tests=BRIEF).ready(2)
    nvidia.set(0, **STALLS[step])
    client = start_repair(agent)
    until(lambda: any(each["step"] == step and each["running"] for each in agent.status()["operations"]))
    until(lambda: step != "reset" or nvidia.resets())
    agent.kill()
    if reboot:
        host.reboot()
    nvidia.set(0, **dict.fromkeys(STALLS[step]))
    until(lambda: step != "reset" or nvidia.setting(0, "was_reset").exists())
    agent.start()
    assert "back in service" in client.communicate(timeout=60)[0]
    assert (nvidia.resets(), nvidia.settings(0), history(agent, "test")) == ([[0]], SETTINGS, [(0, "pass")])


@pytest.mark.parametrize("full_disk", [False, pytest.param(True, marks=pytest.mark.release_build)])
def test_a_reset_that_outlives_the_agent_is_waited_for(host, nvidia, serve, full_disk):
    agent = serve(tests=BRIEF).ready(2)
    nvidia.set(0, reset="hang")
    client = start_repair(agent)
    until(nvidia.resets)
    agent.kill()
    if full_disk:
        Stall(host, "pwrite64", when="c > 1", error="ENOSPC").begin()  # SQLite sizes its index by single bytes.
    agent.start()
    try:
        until(lambda: "waiting for an earlier reset" in agent.log or history(agent, "repair"))
        assert steps(agent) == {"GPU 0": "reset"}
    finally:
        nvidia.set(0, reset=None)
    assert "back in service" in client.communicate(timeout=60)[0]
    assert (nvidia.resets(), nvidia.settings(0)) == ([[0]], SETTINGS)


def test_peers_are_restored_and_tested_after_a_reboot_during_their_reset(host, serve):
    nvidia = old_pair(host)
    agent = serve(tests=BRIEF).ready(2)
    nvidia.set(0, reset="hang")
    client = start_repair(agent)
    until(nvidia.resets)
    agent.kill()
    host.reboot()
    nvidia.set(0, reset=None)
    until(nvidia.setting(1, "was_reset").exists)
    agent.start()
    assert "back in service" in client.communicate(timeout=60)[0]
    assert (nvidia.settings(1), history(agent, "test")) == (SETTINGS, [(0, "pass"), (1, "pass")])


def test_a_gpu_that_its_reset_leaves_dead_gets_a_reboot_and_then_needs_replacing(host, nvidia, serve):
    reboot = {"reboot": "on", "reboot_program": ["/bin/true"]}
    agent = serve(tests=BRIEF, health={"hang_timeout": "1s"}, actions=BY_ITSELF | reboot).ready(2)
    nvidia.set(0, reset="hang")
    break_gpu(nvidia, agent)
    until(nvidia.resets)
    nvidia.set(0, reset=None, fail=GPU_IS_LOST)
    until(lambda: steps(agent).get("GPU 0") == "boot" or history(agent, "repair"))
    assert history(agent, "repair") == []
    agent.kill()
    host.reboot()
    agent.start()
    settles(lambda: history(agent, "repair"), [(0, "fail")], 60)
    assert fault(agent, "not_repaired")["action"] == "replace"


@pytest.mark.release_build  # A sanitizer wants to be loaded first.
def test_a_reset_that_cannot_be_stored_is_not_begun(host, nvidia, serve):
    disk = Stall(host, "pwrite64", error="ENOSPC")
    agent = serve(tests=BRIEF).ready(2)
    disk.begin()
    assert "the state cannot be stored" in run_repair(agent, 0, expect=1)["reset"][1]
    assert (nvidia.resets(), nvidia.settings(0), fault(agent, "not_repaired")["action"]) == ([], SETTINGS, "inspect")


@pytest.mark.release_build
def test_a_reset_waits_for_a_slow_flush_and_then_goes_ahead(host, nvidia, serve):
    # The agent flushes through a read-only descriptor, unlike SQLite's checkpoints.
    disk = Stall(host, "fdatasync", when=f"(fcntl(a, {F_GETFL}) & {os.O_ACCMODE}) == {os.O_RDONLY}")
    calls = nvidia.count_calls()
    agent = serve(tests=BRIEF, interval="1s").ready(2)
    nvidia.set(0, **STALLS["persistence-off"])
    client = start_repair(agent)
    until(lambda: calls()["nvmlDeviceSetPersistenceMode"])
    disk.begin()
    nvidia.set(0, hang=None)
    until(disk.is_reached)
    # This change cannot be stored meanwhile, but the reset already has been.
    assert "warning: a write" in agent.run("cordon", "--gpu", 1, "--reason", "NaNs").stdout
    assert (steps(agent), nvidia.resets()) == ({"GPU 0": "reset"}, [])
    disk.end()
    assert "back in service" in client.communicate(timeout=60)[0]
    assert (nvidia.resets(), nvidia.settings(0)) == ([[0]], SETTINGS)


def test_stopping_the_agent_starts_no_step_that_waits_for_the_disk(nvidia, serve, scratch):
    program = ["/bin/sh", "-c", f"echo >>{scratch}/calls"]
    agent = serve(actions={"command": "on", "hold": "0s", "program": program}).ready(2)
    os.mkfifo(agent.state_dir / "state.db.copy.tmp")
    break_gpu(nvidia, agent)
    until(lambda: any(each["running"] for each in agent.status()["operations"]))
    agent.stop()
    assert "GPUCommand" not in agent.log and "running /bin/sh" not in agent.log and not (scratch / "calls").exists()


def test_a_repair_that_waits_can_be_stopped_and_leaves_nothing(nvidia, serve):
    nvidia.set(0, compute_processes="4242 1")
    agent = serve().ready(2)
    client = start_repair(agent)
    settles(lambda: (steps(agent), agent.rules(0)), ({"GPU 0": "drain"}, ["under_repair"]))
    assert agent.run("repair", "--gpu", 0, "--stop").stdout == "stopped 1 repair\n"
    assert "the repair was stopped" in client.communicate(timeout=60)[0]
    assert (client.returncode, agent.rules(0), history(agent, "repair"), nvidia.resets()) == (1, [], [], [])


def test_nvlink_peers_before_ampere_are_held_and_reset_together(host, serve):
    nvidia = Nvidia(host, ["v100"] * 4).wire(lambda gpu, _: gpu ^ 1).allow_resets()
    for gpu in range(4):
        nvidia.set(gpu, capability="7 0")
    agent = serve(tests=BRIEF).ready(4)
    done = run_repair(agent, 3)
    assert (done["hold"][1], nvidia.resets(), nvidia.settings(2)) == ("GPUs 2 and 3", [[3, 2]], SETTINGS)
    assert history(agent, "test") == [(2, "pass"), (3, "pass")]


def test_an_xgmi_hive_is_reset_with_one_request(host, serve):
    amd = Amd(host, 2)
    amd.install_hip()
    (host.root / "sys/class/kfd/kfd/proc").mkdir(parents=True, exist_ok=True)
    agent = serve(tests=BRIEF).ready(2)
    assert "is debugfs mounted?" in run_repair(agent, 1, expect=1)["reset"][1]
    settles(agent.healths, all_healthy_but(1, count=2))

    amd.set_uncorrectable(1, 1)
    until(lambda: "ecc_uncorrectable" in agent.rules(1))
    amd.recovery_file(1).parent.mkdir(parents=True)
    os.mkfifo(amd.recovery_file(1))
    client = start_repair(agent, 1)
    with amd.recovery_file(1).open("w") as driver:
        assert [agent.gpu(gpu)["holds"][0]["effect"] for gpu in (0, 1)] == ["detached"] * 2
        driver.write("0\n")
    assert "back in service" in client.communicate(timeout=60)[0]
    assert (agent.healths(), history(agent, "test")) == (["healthy"] * 2, [(0, "pass"), (1, "pass")])
    amd.set_uncorrectable(1, 2)
    settles(agent.healths, all_healthy_but(1, count=2))


def gated(scratch, name):
    """A hook that notes each call, and ends once the file `name`.go exists."""
    return ["/bin/sh", "-c", f"echo {name} >>{scratch}/calls; until [ -e {scratch}/{name}.go ]; do sleep .02; done"]


def test_an_amd_reset_waits_for_a_process_that_comes_late_or_only_has_the_gpu_open(host, serve, scratch):
    amd = Amd(host, 2)
    write(amd.recovery_file(1), 0)
    (listing := host.root / "sys/class/kfd/kfd/proc").mkdir(parents=True, exist_ok=True)
    agent = serve(tests={"after_repair": "off"}, actions={"before_reset": gated(scratch, "before")}).ready(2)
    agent.run("test", expect=None)  # The processes of our own test have gone, and hide no other.
    client = start_repair(agent, 1)
    until((scratch / "calls").exists)
    amd.add_process(0, 4242, "python", 1 << 30)
    until(lambda: agent.gpu(0)["processes"])
    write(scratch / "before.go", "")
    until(lambda: "waiting: GPU 0: process 4242 (python) is using it" in agent.run("status").stdout)
    amd.add_process(0, 4242, "python", 0)
    until(lambda: "waiting: GPU 0: process 4242 has it open" in agent.run("status").stdout)
    shutil.rmtree(listing / "4242")
    assert "back in service" in client.communicate(timeout=60)[0]


def test_repairs_and_tests_keep_out_of_a_resets_way(host, serve, scratch):
    nvidia = Nvidia(host, ["t4"] * 3).allow_resets()
    hooks = {"before_reset": gated(scratch, "before"), "after_reset": gated(scratch, "after")}
    agent = serve(tests={**BRIEF, "after_repair": "off"}, actions=BY_ITSELF | hooks).ready(3)
    nvidia.set(2, runtime="hang")
    with ThreadPoolExecutor() as threads:
        test = threads.submit(agent.run, "test", "--gpu", 2, expect=2)
        settles(lambda: steps(agent), {"GPU 2": "test"})
        for gpu in (0, 1):
            nvidia.set_uncorrectable(gpu, 1)
        try:
            until(lambda: agent.run("status").stdout.count("waiting: the test of GPU 2") == 2, 20)
        finally:
            agent.run("test", "--stop")
        test.result()
    settles(lambda: sorted(steps(agent).values()), ["before-hook", "drain"])
    for name in ("before", "after"):
        write(scratch / f"{name}.go", "")
    settles(lambda: sorted(history(agent, "repair")), [(0, "pass"), (1, "pass")])
    assert (scratch / "calls").read_text().split() == ["before", "after"] * 2


def test_a_peer_is_tested_even_if_the_repair_fails(host, serve):
    nvidia = old_pair(host)
    nvidia.set(0, reset="useless")
    nvidia.set(1, bad_bit=0)
    agent = serve(tests=BRIEF, health=IMPATIENT).ready(2)
    break_gpu(nvidia, agent)
    run_repair(agent, 0, expect=1)
    assert agent.rules(1) == ["test_failed"]


@pytest.mark.parametrize(
    ("state", "action"), [({}, None), ({"bad_bit": 0}, "replace"), ({"fabric": "2 0 0 0 0 0"}, "inspect")], ids=str
)
def test_after_the_advised_reboot_the_card_is_tested_and_only_its_own_failure_condemns_it(
    host, nvidia, serve, state, action
):
    agent = serve(tests=BRIEF, health=IMPATIENT).ready(2)
    nvidia.set(0, bad_bit=0)
    run_repair(agent, 0, expect=1)
    agent.run("clear", "--gpu", 0, "--rule", "test_failed")
    agent.kill()
    host.reboot()
    nvidia.set(0, **{"bad_bit": None} | state)
    agent.start()
    settles(lambda: history(agent, "repair"), [(0, "fail"), (0, "fail" if action else "pass")], 40)
    assert fault(agent, "not_repaired")["action"] == action if action else agent.rules(0) == []


@pytest.mark.parametrize("cleared", [False, True])
def test_settings_that_could_not_be_restored_are_kept_for_the_next_repair_until_clear(nvidia, serve, cleared):
    agent = serve(tests={"after_repair": "off"}, health=IMPATIENT).ready(2)
    nvidia.set(0, hang="nvmlDeviceSetPowerManagementLimit")
    assert run_repair(agent, 0, expect=1)["restore-settings"][0] == "fail"
    nvidia.set(0, hang=None)
    write(nvidia.setting(0, "power_limit"), 300_000)
    if cleared:
        agent.run("clear", "--gpu", 0)
    run_repair(agent, 0)
    assert nvidia.settings(0) == ([1, 3, 300_000] if cleared else SETTINGS)


def test_a_gpu_that_does_not_tell_its_settings_gets_those_of_an_idle_twin(nvidia, serve, scratch):
    agent = serve(tests={"after_repair": "off"}, health=IMPATIENT, actions={"before_reset": gated(scratch, "before")})
    nvidia.set(0, hang="nvmlDeviceGetPersistenceMode")
    client = start_repair(agent.ready(2))
    until((scratch / "calls").exists)
    nvidia.set(0, hang=None)
    write(scratch / "before.go", "")
    assert "back in service" in client.communicate(timeout=60)[0]
    assert nvidia.settings(0) == SETTINGS


def test_debians_nvidia_smi_is_found_and_a_missing_one_is_no_reason_to_reboot(host, nvidia, serve, scratch):
    link, real = host.driver_root / "usr/bin/nvidia-smi", host.driver_root / "usr/lib/nvidia/current/nvidia-smi"
    link.rename(scratch / "nvidia-smi")
    link.symlink_to("/etc/alternatives/nvidia--nvidia-smi")
    agent = serve(tests={"after_repair": "off"}).ready(2)
    run_repair(agent, 0, expect=1)
    assert fault(agent, "not_repaired")["action"] == "inspect"
    real.parent.mkdir(parents=True)
    (scratch / "nvidia-smi").rename(real)
    run_repair(agent, 0)


def test_some_gpus_are_never_reset(host, serve):
    nvidia = Nvidia(host, ["h100"] * 4).allow_resets()
    nvidia.partition(0, 3)
    nvidia.set(1, remapped_rows="0 0 0 1")
    agent = serve(tests=BRIEF, actions={**BY_ITSELF, "drills": True}).ready(4)
    agent.run("inject", "--gpu", 2, "--xid", 48)
    agent.run("detach", "--gpu", 3)
    reasons = ["would lose its MIG devices", "must be replaced", "a drill resets no real GPU", "is detached"]
    for gpu, reason in enumerate(reasons):
        assert reason in run_repair(agent, gpu, expect=1)["hold"][1]
    assert nvidia.resets() == []

    agent.configure(
        interval="100ms", tests=BRIEF, actions={"after_reset": ["/bin/true"], "after_reset_restores_mig": True}
    )
    until(lambda: agent.run("repair", "--gpu", 0, "--dry-run", expect=None).returncode == 0)
    run_repair(agent, 0)


def test_on_a_simulated_node_it_cures_every_drill_but_corruption(serve):
    agent = serve("--simulate", "hgx-h100", tests=BRIEF).ready()
    agent.run("inject", "--gpu", 0, "--ecc", 1, "--xid", 79, "--lost", "--temperature", 99)
    assert agent.run("repair", "--gpu", 0).stdout.endswith("pass     back in service\n")
    agent.run("inject", "--gpu", 1, "--corrupt")
    assert run_test(agent, "--gpu", 1, expect=1)[1]["drill"][0] == "fail"
    run_repair(agent, 1, expect=1)
    agent.kill()
    assert agent.start().ready().healths() == all_healthy_but(1)
    assert all(each["injected"] for each in agent.gpu(1)["faults"])
    agent.run("clear", "--gpu", 1)
    run_test(agent)
    assert agent.healths() == all_healthy_but()


def test_the_report_has_the_cards_evidence_and_no_users_names(nvidia, serve, scratch):
    nvidia.set(0, serial="1650000000007", part_number="692-2G520-0200-000", inforom="G520.0200.00.05", bad_bit=0)
    agent = serve(tests=BRIEF).ready(2)
    job = Run(agent, 1)
    job.gpus()
    nvidia.log_xid(0, 48, "An uncorrectable double bit error")
    nvidia.log_xid(1, 13, "of the other card")
    until(lambda: agent.rules(0))
    job.close()
    until(lambda: not agent.gpu(0)["holds"])
    run_test(agent, "--gpu", 0, expect=1)
    agent.run("report", "--gpu", nvidia.addresses[0], "--output", scratch / "report", *agent.host.options)
    text = (scratch / "report").read_text()
    evidence = ["1650000000007", "692-2G520-0200-000", "G520.0200.00.05", "96.00.74.00.01", "fault-opened"]
    evidence += ["ecc_lifetime_uncorrectable_errors_total", "came back wrong", "NVRM: Xid (PCI:0000:1a:00): 48"]
    assert [words for words in evidence if words not in text] == []
    assert job.job not in text and "other card" not in text
