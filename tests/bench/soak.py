"""Runs the agent hard, on the fake NVML in kube-lab, and fails if it grows or loses anything."""

import argparse
import gzip
import itertools
import os
import re
import statistics
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from full_history import fill_history
from soak_faults import Faults
from soak_pods import Pods, listed

from harness import settles, until
from harness.agent import Agent, parse_metrics
from harness.cluster import Cluster
from harness.dra import CDI, Dra
from harness.host import Host
from harness.maintenance import BRIEF, history
from harness.nvidia import Nvidia
from harness.rdma import rails
from harness.runs import records
from harness.webhook import Receiver

# Seconds: a tenth of the default interval, of a usual scrape interval, and of a minute.
SAMPLE_EVERY, SCRAPE_EVERY, FAULT_EVERY, PODS_EVERY = 0.1, 1.5, 6, 6
KILL_EVERY = 90
MEMORY = "Private memory, KiB"
ALLOWED_GROWTH = {MEMORY: 256, "Descriptors": 0, "Threads": 0}


def name_of(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


class Soak:
    def __init__(self, scratch, with_dra):
        self.cluster, host = Cluster(), Host(scratch / "host")
        nvidia = Nvidia(host).wire(lambda *_: "switch").allow_resets()
        ports, self.webhook = rails(host, nvidia.addresses), Receiver()
        self.cluster.provide_device_nodes(host)
        Path("/run/nvidia").symlink_to(host.root / "run/nvidia")  # The lab has a /run of its own.
        self.gpus = {"plugin": range(4), "dra": range(4, 8)} if with_dra else {"plugin": range(8)}
        settings = {
            "interval": f"{1000 * SAMPLE_EVERY:.0f}ms",
            "health": {"rules": {rule: {"severity": "ignore"} for rule in ("relapsing", "port_flapping")}},
            "tests": BRIEF,
            "notify": [{"url": self.webhook.url}],
        }
        if with_dra:
            settings["pools"] = [{"match": {"index": "4-7"}, "via": "dra"}]
        self.agent = Agent(scratch / "agent", host, self.cluster.options, **settings).start().ready()
        fill_history(self.agent)
        self.dra = Dra(self.cluster)
        if with_dra:
            self.dra.install(self.agent)
        self.offers_everything()
        self.labels, self.pids = until(self.cluster.labels), self.processes()
        self.faults = Faults(self.agent, nvidia, ports)
        nodes = {pool: {f"/dev/nvidia{nvidia.minors[gpu]}" for gpu in gpus} for pool, gpus in self.gpus.items()}
        self.pods = Pods(self.cluster, nodes)
        self.victims, self.kills = itertools.cycle(["kubelet", "kube-apiserver"]), Counter()
        self.samples, self.scrapes = [], []

    def processes(self):
        """The agent and its reader of ports. The driver's reader is new after each repair."""
        pid = self.agent.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [pid, *(int(each) for each in children if name_of(each) == "gputend-ports")]

    def offers_everything(self):
        settles(self.cluster.offered, {"nvidia.com/gpu": len(self.gpus["plugin"])}, 120)
        settles(self.dra.indices, list(self.gpus.get("dra", ())))

    def sample(self):
        """Unlike PSS, anonymous memory does not change with what else runs on the machine."""
        assert self.processes() == self.pids, "a process has ended or begun"
        pids = [*self.pids, *self.agent.readers().get("nvidia", [])]
        try:
            status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
            descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
        except (FileNotFoundError, ProcessLookupError):
            return
        memory, threads = (sum(map(int, re.findall(rf"{key}:\s+(\d+)", status))) for key in ("RssAnon", "Threads"))
        self.samples.append({MEMORY: memory, "Descriptors": descriptors, "Threads": threads})
        if len(self.samples) % 60 == 0:
            print(f"Minute {len(self.samples) // 60}: {self.samples[-1]}", flush=True)

    def scrape(self):
        start = time.monotonic()
        with closing(HTTPConnection("127.0.0.1", self.agent.port, timeout=10)) as connection:
            connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
            page = gzip.decompress(connection.getresponse().read()).decode()
        self.scrapes.append(time.monotonic() - start)
        assert len(parse_metrics(page, "gputend_gpu_healthy")) == 8
        return page

    def kill(self):
        victim = next(self.victims)
        self.cluster.kill(victim)
        self.kills[victim] += 1

    def run(self, seconds):
        end, failed = time.monotonic() + seconds, threading.Event()

        def repeat(action, period):
            due = time.monotonic() + period
            while due < end and not failed.wait(due - time.monotonic()):
                action()
                due = max(due + period, time.monotonic())

        periods = {self.sample: 1, self.scrape: SCRAPE_EVERY, self.faults.one: FAULT_EVERY}
        periods |= {self.pods.churn: PODS_EVERY, self.kill: min(KILL_EVERY, seconds / 3)}
        with ThreadPoolExecutor(len(periods)) as threads:
            loops = [threads.submit(repeat, action, period) for action, period in periods.items()]
            try:
                wait(loops, return_when=FIRST_EXCEPTION)
            finally:
                failed.set()
        for loop in loops:
            loop.result()

    def events_by_gpu(self, reason):
        texts = [text for each, text in self.cluster.events() if each == reason and "under_repair" not in text]
        return Counter(int(text[4]) for text in texts if text.startswith("GPU "))

    def check_records(self):
        work = self.faults.work
        assert Counter(outcome for _, outcome in history(self.agent, "repair")) == {"pass": work["repair"]}
        assert Counter(outcome for _, outcome in history(self.agent, "test")) == {"pass": work["test"]}
        settles(lambda: {job["state"] for job in records(self.agent)}, {"ended"})
        recorded = Counter(job["id"].removeprefix("default/") for job in records(self.agent))
        ran = [*self.pods.keepers, *(name for name, outcome in self.pods.ended.items() if outcome == "ran")]
        assert {name: recorded[name] for name in ran if recorded[name] != 1} == {}, "each pod has one record"
        told = Counter((message["incident"], message["event"]) for message in self.webhook.messages)
        assert set(told.values()) == {1}, "no message is repeated"
        assert len(told) == 2 * len({incident for incident, _ in told}) > 0, "each incident opens and ends"

    def check_nothing_lost(self):
        self.pods.drain()
        self.offers_everything()
        settles(self.cluster.labels, self.labels)
        settles(lambda: self.cluster.condition()["status"], "True")
        counted, journal = Counter(), Counter()
        for labels, count in parse_metrics(self.scrape(), "gputend_gpu_xid_events_total"):
            counted[int(labels["code"])] += count
        for event in self.agent.events():
            journal[event["code"]] += event["count"]
        assert counted == journal == self.faults.xids, f"{counted} and {journal} are not {self.faults.xids}"
        settles(lambda: listed("resourceclaims"), [])
        settles(lambda: [*CDI.glob("*"), *self.dra.files()], [])
        until(lambda: not self.agent.series("gputend_gpu_workload"))
        settles(self.agent.problems, {})
        outcomes = Counter(self.pods.ended.values())
        assert outcomes["failed"] == 0 and outcomes["ran"] >= 0.9 * outcomes.total(), outcomes
        for reason in ("GPUUnhealthy", "GPUFaultOver"):
            settles(lambda reason=reason: self.events_by_gpu(reason), self.faults.caused)
        self.check_records()

    def check_flat(self):
        """The first quarter warms up: the page's charts, for one, fill for five minutes."""
        size, grown = len(self.samples) // 4, []
        print("\n| Median of each quarter | 1 | 2 | 3 | 4 | Highest |\n|---|---|---|---|---|---|")
        for name, allowed in ALLOWED_GROWTH.items():
            values = [sample[name] for sample in self.samples]
            medians = [statistics.median_low(values[quarter * size :][:size]) for quarter in range(4)]
            print(f"| {name} | {' | '.join(f'{value:,}' for value in [*medians, max(values)])} |")
            if medians[3] > medians[1] + allowed:
                grown.append(name)
        assert not grown, f"not flat: {grown}"

    def report(self):
        def times(seconds):
            return f"median {1000 * statistics.median(seconds):,.0f} ms, at most {1000 * max(seconds):,.0f}"

        print("\n| What | How many | |\n|---|---|---|")
        print(f"| Faults | {self.faults.caused.total()} | to `status`: {times(self.faults.seen_after)} |")
        print(f"| Port faults, tests, repairs | {[self.faults.work[kind] for kind in ('port', 'test', 'repair')]} | |")
        print(f"| Webhook messages | {len(self.webhook.messages)} | |")
        print(f"| Scrapes | {len(self.scrapes)} | {times(self.scrapes)} |")
        for pool in self.gpus:
            outcomes = Counter(outcome for name, outcome in self.pods.ended.items() if name.startswith(pool))
            how = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
            print(f"| Pods, {pool} | {outcomes.total()} | {how} |")
        print(f"| The slowest pod | | {self.pods.longest:.0f} s from its creation to its removal |")
        for victim, count in self.kills.items():
            print(f"| Kills of {victim} | {count} | |")
        print(f"| Load average, of {os.cpu_count()} cores | | {os.getloadavg()[2]:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="under 20, the warm-up may count as growth")
    parser.add_argument("--without-dra", action="store_true", help="give all GPUs to the device plugin")
    options = parser.parse_args()
    # The lab keeps its directory, and so the agent's log, after a failure.
    soak = Soak(Path(tempfile.mkdtemp(prefix="soak-", dir=Cluster().lab / "log")), not options.without_dra)
    soak.run(60 * options.minutes)
    try:
        soak.check_nothing_lost()
    finally:
        soak.report()
        soak.check_flat()
    soak.agent.stop()
    print("\nThe agent stayed flat, and nothing was lost.")


if __name__ == "__main__":
    main()
