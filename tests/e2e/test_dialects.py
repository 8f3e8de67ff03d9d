"""The names, units, labels and settings of dcgm-exporter and of AMD's exporter."""

import json
import re
import tarfile

import pytest

from harness import settles, until, write
from harness.agent import parse_metrics
from harness.amd import GIB, Amd
from harness.host import gputend
from harness.nvidia import MIB, VERSION, Nvidia
from harness.pod_resources import PodResources
from harness.prometheus import prometheus

COUNTERS = "# Clocks\nDCGM_FI_DEV_SM_CLOCK, gauge, SM clock (in MHz).\n\nDCGM_FI_DEV_SERIAL, label, Serial\n"


def families(text):
    """Each metric's type, and the label keys of its first series."""
    types = re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE)
    return {name: (kind, set(parse_metrics(text, name)[0][0])) for name, kind in types}


def scrape(agent):
    return agent.request("GET", "/metrics")[1]


def values(text, prefix):
    return {
        name.removeprefix(prefix): parse_metrics(text, name)[0][1] for name in families(text) if name.startswith(prefix)
    }


def target(agent):
    return [
        {"job_name": "gputend", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{agent.port}"]}]}
    ]


def test_a_t4_has_every_name_type_and_label_of_a_real_scrape_that_nvml_can_supply(captures, host):
    Nvidia(host, ["t4"])
    ours = families(host.run("metrics").stdout)
    theirs = families((captures / "dcgm/metrics/t4-full-scrape.prom").read_text())
    # DCGM prints 0 for these, though a T4 has neither that sensor nor NVLink.
    assert theirs.keys() - ours.keys() == {"DCGM_FI_DEV_MEMORY_TEMP", "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL"}
    for name in theirs.keys() & ours.keys():
        assert ours[name] == (theirs[name][0], theirs[name][1] | {"hostname"}), name


def test_an_h100_has_all_25_defaults_in_dcgms_units(host, serve):
    nvidia = Nvidia(host, ["h100"])
    host.environment["NODE_NAME"] = "node-1"
    agent = serve().ready(1)
    nvidia.signal(0, 31)
    expected = {"SM_CLOCK": 1980, "MEM_CLOCK": 2619, "MEMORY_TEMP": 52, "GPU_TEMP": 40, "POWER_USAGE": 123.456}
    expected |= {"TOTAL_ENERGY_CONSUMPTION": 9_876_543_210, "PCIE_REPLAY_COUNTER": 2, "GPU_UTIL": 35, "XID_ERRORS": 31}
    expected |= {"MEM_COPY_UTIL": 12, "ENC_UTIL": 3, "DEC_UTIL": 4, "FB_FREE": 79984, "FB_USED": 1024}
    expected |= {"FB_RESERVED": 551, "NVLINK_BANDWIDTH_TOTAL": 0, "VGPU_LICENSE_STATUS": 0, "ROW_REMAP_FAILURE": 0}
    expected |= {"UNCORRECTABLE_REMAPPED_ROWS": 1, "CORRECTABLE_REMAPPED_ROWS": 2}
    profiled = {"GR_ENGINE_ACTIVE": 0.11, "PIPE_TENSOR_ACTIVE": 0.15, "DRAM_ACTIVE": 0.2}
    profiled |= {"PCIE_TX_BYTES": 30 * MIB, "PCIE_RX_BYTES": 31 * MIB}
    settles(lambda: [values(scrape(agent), f"DCGM_FI_{kind}_") for kind in ("DEV", "PROF")], [expected, profiled])
    assert parse_metrics(scrape(agent), "DCGM_FI_DEV_XID_ERRORS")[0][0] == {
        **{"gpu": "0", "UUID": nvidia.uuids[0], "pci_bus_id": "00000000:1A:00.0", "device": "nvidia0"},
        **{"modelName": "NVIDIA H100 80GB HBM3", "Hostname": "node-1", "hostname": "node-1"},
        **{"DCGM_FI_DRIVER_VERSION": VERSION, "err_code": "31", "err_msg": "a page fault on the GPU"},
    }
    assert agent.request("GET", "/health")[0] == 200


def test_the_commonly_enabled_fields_by_old_and_new_names(host, scratch):
    nvidia = Nvidia(host, ["v100"])
    nvidia.set(0, field74=2_000_000_000, field79=7, field186=98_765, licence="2 1 1", ecc_corrected=4)
    expected = {"POWER_VIOLATION": 2e9, "RELIABILITY_VIOLATION": 7, "POWER_USAGE_INSTANT": 98.765, "RETIRED_SBE": 3}
    expected |= {"ECC_SBE_VOL_TOTAL": 4, "ECC_DBE_AGG_TOTAL": 1, "NVLINK_REPLAY_ERROR_COUNT_TOTAL": 13}
    expected |= {"FB_TOTAL": 81559, "FB_USED_PERCENT": 1024 / (81559 - 551), "PCIE_LINK_GEN": 4}
    expected |= {"VGPU_LICENSE_STATUS": 1, "GPU_TEMP_CELSIUS": 40, "BOARD_POWER_WATTS": 123.456}
    write(scratch / "counters.csv", "".join(f"DCGM_FI_DEV_{name}, gauge, help\n" for name in expected))
    assert values(host.run("metrics", "-f", scratch / "counters.csv").stdout, "DCGM_FI_DEV_") == expected


def test_every_real_counters_file_loads_and_what_we_lack_is_named_once(captures, host, serve):
    Nvidia(host, ["h100"])
    files = sorted(captures.glob("dcgm/counters/*.csv"))
    assert len(files) >= 8
    for file in files:
        agent = serve("--collectors", file, name=file.stem).ready(1)
        # Rates take a second sample.
        until(lambda agent=agent: agent.gpu(0)["readings"]["pcie_transmit_bytes_per_second"] is not None)
        lines = re.findall(r"^\s*(dcgm_\w+)\s*,\s*(\w+)", file.read_text(), re.MULTILINE | re.IGNORECASE)
        asked = dict(reversed(lines))  # Of a field that is there twice, the first line holds.
        served = {name: kind for name, (kind, _) in families(scrape(agent)).items() if not name.startswith("gputend_")}
        skipped = re.findall(r"DCGM_\w+", "".join(line for line in agent.log.splitlines() if "cannot supply" in line))
        assert len(served) >= 12 and served.items() <= asked.items(), file.name
        assert len(skipped) == len(set(skipped)) and set(skipped) <= asked.keys() - served.keys(), file.name
        assert ("DCGM_FI_DEV_BRAND" in skipped) == ("DCGM_FI_DEV_BRAND" in asked)
        assert not (file.name.startswith("nvidia-") and skipped)
        agent.stop()


@pytest.mark.parametrize(
    "content",
    [
        COUNTERS.replace("\n", "\r\n").encode("utf-8-sig"),
        COUNTERS.encode("utf-16"),
        ("My counters\nField,Type,Help\n,,\n" + COUNTERS).encode(),
        COUNTERS.replace(", ", ";").replace("\n", ";;\r").encode(),
        COUNTERS.replace("DCGM_FI_DEV_SM_CLOCK, gauge,", ' "dcgm_fi_dev_sm_clock" ,\tGauge ,').encode(),
        (COUNTERS + COUNTERS).encode(),
    ],
    ids=["bom-crlf", "powershell", "title", "spreadsheet", "retyped", "twice"],
)
def test_a_counters_file_reads_the_same_however_it_was_saved(scratch, content):
    (scratch / "counters.csv").write_bytes(content)
    text = gputend("metrics", "--simulate", "hgx-h100", "-d", "g:1", "-n", "-f", scratch / "counters.csv").stdout
    help_line, _, series = (line for line in text.splitlines() if "DCGM_FI_" in line)
    assert help_line == "# HELP DCGM_FI_DEV_SM_CLOCK SM clock (in MHz)."
    assert 'modelName="NVIDIA H100 80GB HBM3",DCGM_FI_DEV_SERIAL="SIMULATED0001"}' in series


@pytest.mark.parametrize(
    ("options", "environment", "cause"),
    [
        (
            ["-f", "/dev/stdin"],
            {},
            '/dev/stdin:5: the type of DCGM_FI_DEV_GPU_TEMP must be gauge, counter or label, not "gage"',
        ),
        (["-k=true", "-d=x"], {}, "--devices must be f, g, i"),
        (["-f", "/dev/null"], {}, "it has no line such as"),
        (["-r", "host:5555"], {}, "--remote-hostengine-info must be left out"),
        (["-d", "i:0-3"], {}, "--devices must be f, g, i"),
        ([], {"DCGM_EXPORTER_KUBERNETES_ENABLE_POD_LABELS": "true"}, "ENABLE_POD_LABELS must be off"),
    ],
)
def test_a_setting_that_is_wrong_or_unsupported_is_refused_by_name(options, environment, cause):
    text = COUNTERS + "DCGM_FI_DEV_GPU_TEMP, gage, help\n"
    assert cause in gputend("metrics", "--simulate", "hgx-h100", *options, input=text, env=environment, expect=2).stderr


def test_a_misspelt_first_field_is_no_title():
    error = gputend("metrics", "--simulate", "hgx-h100", "-f", "/dev/stdin", input="DGCM_X, gauge, x", expect=2).stderr
    assert '1: "DGCM_X" is not the name of a field' in error


def test_the_exporters_stock_file_may_be_absent_and_its_variables_concern_no_other_command():
    stock = {"DCGM_EXPORTER_COLLECTORS": "/etc/dcgm-exporter/dcp-metrics-included.csv"}
    assert "DCGM_FI_DEV_GPU_TEMP{" in gputend("metrics", "--simulate", "hgx-h100", env=stock).stdout
    gputend("check", "--simulate", "hgx-h100", env={"DCGM_REMOTE_HOSTENGINE_INFO": "host:5555"})


def test_each_dialect_can_be_turned_off(host, scratch):
    Nvidia(host, ["h100"]).set(0, compute_processes="7 1")
    Amd(host, 1)
    names = ["DCGM_FI_DEV_GPU_TEMP", "gpu_health", "gputend_gpu_process_memory_bytes"]
    for settings, expected in [
        ({}, names),
        ({"dialects": "amd"}, names[1:]),
        ({"dialects": ["dcgm"], "processes": False}, names[:1]),
        ({"dialects": []}, names[2:]),
    ]:
        write(scratch / "config.yaml", json.dumps({"metrics": settings}))
        served = families(host.run("metrics", "--config", scratch / "config.yaml").stdout)
        assert [name for name in names if name in served] == expected


def test_a_failed_profiling_sample_is_left_out_and_the_next_ones_recover(host, serve):
    """NVIDIA/DCGM 303."""
    nvidia = Nvidia(host, ["h100"])
    agent = serve()

    def activity():
        return [agent.series(f"DCGM_FI_PROF_{name}_ACTIVE").get("0") for name in ("PIPE_TENSOR", "DRAM")]

    settles(activity, [0.15, 0.2])
    nvidia.set(0, gpm_fails=1)
    settles(activity, [None, None])
    assert agent.healths() == ["healthy"]
    nvidia.set(0, gpm_fails=None, gpm5=80, gpm10="nan")
    settles(activity, [0.8, None])


def test_each_mig_instance_has_a_row_with_its_own_figures_and_holder(host, serve, scratch):
    """NVIDIA/dcgm-exporter 430."""
    nvidia = Nvidia(host, ["h100-mig"])
    _, small = nvidia.partition(0, 3, 1)
    nvidia.set(0, **{"gi1.gpm1": 90, "gi2.gpm1": 10, "mig1.memory": f"{9984 * MIB} 0 {512 * MIB}"})
    with PodResources(scratch / "kubelet.sock") as kubelet:
        kubelet.hold("team", "small", "main", "nvidia.com/mig-1g.10gb", [small])
        agent = serve("-k", "--pod-resources-kubelet-socket", kubelet.path)

        def rows(name):
            return {
                (at["GPU_I_ID"], at["GPU_I_PROFILE"], at.get("pod")): value
                for at, value in parse_metrics(scrape(agent), name)
            }

        large, held = ("1", "3g.40gb", None), ("2", "1g.10gb", "small")
        settles(lambda: rows("DCGM_FI_PROF_GR_ENGINE_ACTIVE"), {large: 0.9, held: 0.1})
        assert (rows("DCGM_FI_DEV_FB_USED"), rows("DCGM_FI_DEV_GPU_UTIL")) == ({large: 0, held: 512}, {})
        assert agent.series("gputend_gpu_mig_engine_active_ratio", "profile") == {"3g.40gb": 0.9, "1g.10gb": 0.1}


def test_prometheus_answers_the_queries_of_nvidias_dashboard(captures, host, serve, scratch):
    Nvidia(host, ["h100"] * 2)
    lines = (captures / "dcgm/dashboard-promql.txt").read_text().splitlines()
    queries = [re.sub(r"\$\w+", ".+", line) for line in lines if not line.startswith("label_values")]
    assert len(queries) == 8
    with prometheus(scratch, target(serve())) as query:
        for expression in queries:
            until(lambda expression=expression: query(expression))


def test_an_instinct_is_shown_as_amds_exporter_shows_it(host):
    amd = Amd(host, 2)
    amd.repartition(0, 2, "dpx_nps1")
    amd.set(0, "ras/sdma_err_count", "ue: 0\nce: 6")
    host.environment["NODE_NAME"] = "node-1"
    text = host.run("metrics").stdout
    assert (
        values(text, "").items()
        >= {
            **{"gpu_nodes_total": 3, "gpu_health": 1, "gpu_package_power": 255, "gpu_power_usage": 255},
            **{"gpu_energy_consumed": 1e9, "gpu_junction_temperature": 40, "gpu_memory_temperature": 38},
            **{"gpu_gfx_activity": 71, "gpu_umc_activity": 22, "gpu_total_vram": 192 * 1024, "gpu_used_vram": 2048},
            **{"pcie_speed": 32, "pcie_max_speed": 32, "pcie_bandwidth": 44, "pcie_recovery_count": 1},
            **{"pcie_replay_count": 3, "pcie_replay_rollover_count": 2, "pcie_nack_sent_count": 4},
            **{"pcie_nack_received_count": 5, "gpu_xgmi_link_rx": 100, "gpu_ecc_correct_total": 6},
            **{"gpu_ecc_correct_sdma": 6, "gpu_ecc_correct_umc": 0, "gpu_clock": 2100},
        }.items()
    )
    assert not {"gpu_edge_temperature", "gpu_average_package_power"} & families(text).keys()
    assert [at["gpu_id"] for at, _ in parse_metrics(text, "gpu_package_power")] == ["0", "2"]
    assert parse_metrics(text, "gpu_gfx_busy_instantaneous")[1] == (
        {
            **{"gpu_id": "1", "card_model": "102-G30211-0C", "serial_number": "692407000000", "hostname": "node-1"},
            **{"gpu_partition_id": "1", "gpu_compute_partition_type": "dpx", "gpu_memory_partition_type": "nps1"},
            **{"deployment_mode": "baremetal", "xcc_index": "0"},
            **dict.fromkeys(["pod", "namespace", "container", "job_id", "job_user", "job_partition"], ""),
        },
        61,
    )


def test_amds_config_chooses_prefix_gpus_fields_and_labels(host, scratch):
    Amd(host, 4)
    gpus = {
        "Selector": "1,3",
        "Fields": ["GPU_USED_VRAM"],
        "Labels": ["Card_Vendor"],
        "CustomLabels": {"CLUSTER_NAME": 'a"b'},
    }
    write(scratch / "config.json", json.dumps({"CommonConfig": {"MetricsFieldPrefix": "amd_"}, "GPUConfig": gpus}))
    text = host.run("metrics", "--amd-metrics-config", scratch / "config.json").stdout
    assert [name for name in families(text) if not name.startswith("gputend_")] == ["amd_gpu_used_vram"]
    rows = [(at["gpu_id"], at["card_vendor"], at["cluster_name"]) for at, _ in parse_metrics(text, "amd_gpu_used_vram")]
    assert rows == [("1", "AMD", r"a\"b"), ("3", "AMD", r"a\"b")]


def expressions(node):
    if isinstance(node, dict) and node.get("expr"):
        yield node["expr"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from expressions(child)


def test_the_share_of_the_queries_in_amds_dashboards_that_we_answer(captures, host, serve, scratch):
    """With an MI300X and an MI210 for pods and for jobs, one of each at fault. The rest need ROCm's profiler."""
    with tarfile.open(captures / "amd/exporter/grafana-dashboards.tar.gz") as archive:
        queries = {
            text
            for member in archive
            if member.isfile()
            for text in expressions(json.load(archive.extractfile(member)))
        }
    amd = Amd(host, 2)
    table = bytearray(b"\x60\x00\x01\x01" + b"\x2a\x00" * 46)
    amd.set(1, "gpu_metrics", bytes(table))
    amd.set(1, "product_number", "102-D67305-00")
    for index in (0, 1):
        amd.set_uncorrectable(index, 1)
    amd.add_process(0, 7, "train", GIB)
    with PodResources(scratch / "kubelet.sock") as kubelet:
        kubelet.hold("team", "train", "main", "amd.com/gpu", amd.addresses)
        options = ["--amd-metrics-config", captures / "amd/exporter/config-gpu.json", "--metrics-only"]
        agent = serve(*options, kubernetes={"pod_resources_socket": str(kubelet.path)}).ready(2)
        jobs = target(agent)
        jobs[0]["metric_relabel_configs"] = [{"source_labels": ["pod"], "target_label": "job_id"}]

        def runnable(text):
            text = text.replace("${g_metrics_prefix}", "amd_").replace("$__interval", "1m")
            text = re.sub(r'\{"(\w+)"\s*,?', r"\1{", text)  # Debian's Prometheus has no quoted names.
            return re.sub(r'=~?"\$\{?\w+\}?"', '=~".+"', text)

        with prometheus(scratch, jobs) as query:
            until(lambda: query('delta(amd_gpu_health{pod="train"}[1m])', "gpu_id"))
            unanswered = set(queries)

            def answers_all_but_the_profilers():
                unanswered.difference_update([text for text in unanswered if query(runnable(text))])
                assert {text for text in unanswered if "gpu_prof_" not in text} == set()
                return True

            until(answers_all_but_the_profilers)
    assert (len(queries), len(unanswered)) == (245, 24)
