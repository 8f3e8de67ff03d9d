"""Jobs that others have given GPUs to, and the batch commands as far as they need no scheduler."""

import json
import os
import signal
import socket
import subprocess

import pytest

from harness import GPUTEND, settles, write
from harness.amd import Amd
from harness.host import gputend
from harness.machine import add_sockets
from harness.nvidia import MIB, Nvidia, nvlink_pairs
from harness.runs import jobs


def holder(agent, index):
    return [(job["job_id"], job["user"], job["queue"]) for job in agent.gpu(index)["workloads"]]


def test_a_job_twice_in_a_mapping_file_is_one_series(host, serve, scratch):
    Nvidia(host).partition(2, 3, 3)
    mapping = scratch / "mapping"
    for name, text in {"0": '17\r\n\n17\r a"b ', "2.1": "18", "9": "19", "0.tmp": "20", "notes": "21"}.items():
        write(mapping / name, text)
    os.mkfifo(mapping / "1")
    host.environment["DCGM_HPC_JOB_MAPPING_DIR"] = str(mapping)
    agent = serve().ready()
    settles(lambda: jobs(agent), {0: ["17", 'a"b'], 2: ["18"]})
    scrape = agent.request("GET", "/metrics")[1]
    series = [line.rsplit(" ", 1)[0] for line in scrape.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))
    assert {"17", 'a\\"b'} <= agent.series("DCGM_FI_DEV_GPU_UTIL", "hpc_job").keys()
    assert "18" in agent.series("DCGM_FI_DEV_FB_USED", "hpc_job")
    assert 'hpc_job="17"' in host.run("metrics").stdout
    assert json.loads(agent.run("place", "--count", 1, "--json").stdout)["gpus"] == [1]
    (mapping / "0").unlink()
    settles(lambda: jobs(agent), {2: ["18"]})


def test_amds_job_files_give_the_job_its_user_and_its_partition(host, serve):
    Amd(host)
    directory = host.root / "var/run/exporter"
    write(directory / "3", json.dumps({"SLURM_JOB_ID": "7", "SLURM_JOB_USER": "ann", "SLURM_JOB_PARTITION": "big"}))
    write(directory / "4", b"")
    write(directory / "5", '{"SLURM_JOB_ID": [1]}')
    agent = serve().ready()
    settles(lambda: jobs(agent), {3: ["7"]})
    assert holder(agent, 3) == [("7", "ann", "big")]
    assert "GPU 3 is held by job 7 (ann, big)" in agent.run("status").stdout
    assert all(f'{label}"' in agent.request("GET", "/metrics")[1] for label in ('job_user="ann', 'job_partition="big'))


def test_this_machines_jobs_are_not_on_simulated_or_captured_gpus(host, scratch):
    if os.geteuid() != 0:
        pytest.skip("a /run of its own needs root")
    Amd(host)
    host.run("capture", "--output", scratch / "node.json")
    write(scratch / "run/exporter/3", json.dumps({"SLURM_JOB_ID": "7"}))
    write(scratch / "named.yaml", "batch: {amd_job_dir: /run/exporter}")

    def jobs_of_gpu_3(*options):
        command = ["--mount", "sh", "-c", 'mount --bind "$0" /run && exec "$@"', scratch / "run", GPUTEND]
        status = json.loads(gputend(*command, "status", "--json", *options, program="unshare").stdout)
        return [job["job_id"] for job in status["gpus"][3]["workloads"]]

    for elsewhere in (["--simulate", "mi300x"], ["--from", scratch / "node.json"]):
        assert jobs_of_gpu_3(*elsewhere) == []
        assert jobs_of_gpu_3(*elsewhere, "--config", scratch / "named.yaml") == ["7"]


def test_a_process_shows_its_job_by_its_cgroup(host, serve):
    nvidia = Nvidia(host)
    cgroups = [
        "5:cpuset:/\n4:devices:/slurm_node1/uid_1000/job_100/step_0",
        "0::/system.slice/slurmstepd.scope/job_101/step_batch/user/task_0",
        "0::/system.slice/node1_slurmstepd.scope/job_102/step_0/user/task_0",
        "0::/user.slice/user-1000.slice/slurmstepd.scope/job_103",
    ]
    for index, text in enumerate(cgroups):
        write(host.root / f"proc/{50 + index}/cgroup", text)
        nvidia.set(index, compute_processes=f"{50 + index} 1000")
    agent = serve().ready()
    settles(lambda: jobs(agent), {0: ["100"], 1: ["101"], 2: ["102"]})


@pytest.mark.parametrize(
    ("gres", "expected"),
    [
        ("Name=gpu File=/dev/nvidia[0-7]", [3, 4]),  # Minors 0 and 1.
        (
            "NodeName=n[01-06],m1 Name=gpu File=/dev/nvidia[0-7]\r\n"
            "nodename=n[07-9] name=GPU \\\n file=/dev/nvidia[7,5]",
            [0, 2],
        ),
        ("# From an old Mac\rName=gpu File=/dev/nvidia7\rName=gpu \\\r File=/dev/nvidia5\r", [0, 2]),
        ("# Name=gpu File=/dev/nvidia3\nName=mps File=/dev/nvidia3\nAutoDetect=nvml", [0, 1]),
    ],
)
def test_a_slurm_job_is_charged_for_the_cards_at_its_positions_in_gres_conf(host, serve, scratch, gres, expected):
    Nvidia(host)
    agent = serve().ready()
    write(scratch / "gres.conf", gres)
    slurm = {"SLURM_CONF": f"{scratch}/slurm.conf", "SLURMD_NODENAME": "n07", "SLURM_JOB_ID": "5"}
    agent.run("slurm", "prolog", env={**slurm, "SLURM_JOB_GPUS": "0,1", "SLURM_JOB_USER": "ann"})
    settles(lambda: jobs(agent), {index: ["5"] for index in expected})
    agent.run("slurm", "epilog", env=slurm)
    settles(lambda: jobs(agent), {})


def test_gres_conf_has_minors_and_whole_sockets_of_logical_cores(host):
    nvidia = nvlink_pairs(host)
    nvidia.set(0, name='A100 #"x" File=/y')
    # Linux deals this machine's CPUs to the sockets in turn, and GPU 4 is near a part of one.
    add_sockets(host, nvidia.addresses, lambda gpu: "0,2,4,6,8,10,12,14" if gpu < 4 else "1,3,9,11")
    lines = host.run("slurm", "gres").stdout.splitlines()
    assert lines[1] == "#   Gres=gpu:a100___x__file__y:1,gpu:nvidia_a100_80gb_pcie:7"
    assert lines[3].split()[2:5] == ["File=/dev/nvidia5", "Cores=0-3", "Links=-1,12,0,0,0,0,0,0"]
    assert lines[7].split()[2:5] == ["File=/dev/nvidia1", "Cores=4-7", "Links=0,0,0,0,-1,12,0,0"]


@pytest.mark.parametrize(("machine", "devices"), [("dgx1-v100", 8), ("mi300x-cpx", 64)])
def test_gres_conf_of_a_simulated_machine_says_so(machine, devices):
    text = gputend("slurm", "gres", "--simulate", machine).stdout
    assert "for a simulated machine" in text
    assert len({word for word in text.split() if word.startswith("File=")}) == devices


def test_gres_conf_has_partitions_of_both_vendors(host):
    Nvidia(host, ["h100"]).partition(0, 3)
    Amd(host, count=1).repartition(0, 2, "dpx_nps1")
    caps = "/dev/nvidia-caps/nvidia-cap"
    assert [line.split()[1:3] for line in host.run("slurm", "gres").stdout.splitlines()[3:]] == [
        ["Type=amd_instinct_mi300x_oam_dpx_nps1", "File=/dev/dri/renderD128"],
        ["Type=amd_instinct_mi300x_oam_dpx_nps1", "File=/dev/dri/renderD129"],
        ["Type=nvidia_h100_80gb_hbm3_3g.40gb", f"MultipleFiles=/dev/nvidia0,{caps}0,{caps}1"],
    ]


@pytest.mark.parametrize(
    ("hook", "status"),
    [
        ("gridengine prolog", 100),
        ("gridengine epilog", 0),
        *((f"slurm {h}", 0) for h in ("health", "prolog", "epilog")),
    ],
)
def test_a_hook_that_fails_never_disables_the_queue_or_the_node(hook, status, scratch):
    gputend(*hook.split(), "--socket", scratch / "absent", expect=status, env={})
    assert "--no-such-option" in gputend(*hook.split(), "--no-such-option", expect=status).stderr
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full_disk, open(writer, "w") as broken_pipe:
        for errors in (full_disk, broken_pipe):
            assert subprocess.call([GPUTEND, *hook.split(), "--no-such-option"], stderr=errors) == status


def test_the_sensor_speaks_the_protocol_and_never_waits_for_the_agent(host, serve, scratch):
    nvidia = Nvidia(host, ["h100", "geforce"])
    nvidia.set(0, ecc_corrected=5)
    agent = serve().ready(2)
    (scratch / "gputend-sensor").symlink_to(GPUTEND)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(scratch / "gputend-sensor", env={"GPUTEND_SOCKET": str(agent.socket)}, **streams) as sensor:

        def report():
            print(file=sensor.stdin, flush=True)
            begin, *lines = iter(sensor.stdout.readline, "end\n")
            assert begin == "begin\n"
            return dict(line.strip().removeprefix(f"{socket.gethostname()}:").split(":", 1) for line in lines)

        def of_gpu(index):
            return {key[6:]: value for key, value in report().items() if key.startswith(f"gpu.{index}.")}

        first = {"name": "NVIDIA H100 80GB HBM3", "busId": "0000:1a:00.0", "fanspeed": 0, "clockspeed": 1980}
        first |= {"memfree": 79984 * MIB, "memused": 1024 * MIB, "memtotal": 81559 * MIB, "utilgpu": 35, "utilmem": 12}
        first |= {"prevhrsbiteccerror": 0, "prevhrdbiteccerror": 0, "sbiteccerror": 5, "dbiteccerror": 0}
        settles(lambda: list(of_gpu(0).items()), [*((k, str(v)) for k, v in first.items()), ("temperature", "40")])
        settles(lambda: [of_gpu(1).get(key) for key in ("fanspeed", "sbiteccerror")], ["30", None])
        nvidia.set(1, hang="all")
        settles(lambda: [report()[key] for key in ("gpu_usable", "gpu_unhealthy")], ["1", "1"])
        agent.process.send_signal(signal.SIGSTOP)
        settles(report, {"gpu_usable": "0", "gpu_unhealthy": "2", "gpu_alarm": "0", "gpu": "0"})
        print("quit", file=sensor.stdin, flush=True)
        assert sensor.wait(60) == 0


def test_no_name_can_add_a_line_or_an_escape_to_the_sensors_report(host, serve):
    nvidia = Nvidia(host, ["h100"])
    nvidia.set(0, name='<b>"x"\rend\x1b[2J', compute_processes="7 1")
    write(host.root / "proc/7/comm", "a\nend\nbegin")
    lines = serve().ready(1).run("gridengine", "sensor", "--once").stdout.splitlines()
    assert f'{socket.gethostname()}:gpu.0.name:<b>"x"\ufffdend\ufffd[2J' in lines
    assert [line for line in lines if not line.startswith(f"{socket.gethostname()}:gpu")] == ["begin", "end"]


def test_one_report_and_the_setup_need_neither_agent_nor_cell(scratch):
    assert ":gpu_usable:8\n" in gputend("gridengine", "sensor", "--once", "--simulate", "mi300x").stdout
    assert ":gpu_unhealthy:1\n" in gputend("gridengine", "sensor", "--once", "--socket", scratch / "absent").stdout
    plan = gputend("gridengine", "setup", "--simulate", "hgx-h100", env={"SGE_ROOT": f"{scratch}/absent"}).stdout
    assert all(text in plan for text in ("gpu.7.memfree", "complex_values gpu=8", "gpu_alarm=1", "gridengine prolog"))
