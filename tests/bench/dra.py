"""Prints the DRA figures of docs/performance.md, for eight GPUs of the fake NVML. Runs in kube-lab."""

import http.client
import json
import ssl
import tempfile
import time
from pathlib import Path

import grpc
from timing import timed

from harness import settles
from harness.agent import Agent
from harness.api_proxy import ApiProxy
from harness.cluster import Cluster, kubectl
from harness.dra import PLUGIN, Dra, claim_message
from harness.host import Host
from harness.nvidia import nvlink_pairs

ROUNDS, IDLE_SECONDS = 100, 30
SLICES = "/apis/resource.k8s.io/v1/resourceslices"


class Api:
    """A connection for each request, as the agent makes."""

    def __init__(self, cluster):
        self.context = ssl.create_default_context(cafile=cluster.lab / "cert.pem")
        self.token = (cluster.lab / "tokens.csv").read_text().split(",")[0]

    def open(self, path, method="GET", body=None):
        connection = http.client.HTTPSConnection("127.0.0.1", 443, context=self.context)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/merge-patch+json"}
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response


def preparation(api, claim):
    channel = grpc.insecure_channel(f"unix://{PLUGIN}/dra.sock")
    message = claim_message(claim)
    prepare, unprepare = (
        channel.unary_unary(f"/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/Node{verb}Resources")
        for verb in ("Prepare", "Unprepare")
    )

    def prepared():
        assert b"gpu.gputend/claim=" in prepare(message)

    path = f"/apis/resource.k8s.io/v1/namespaces/default/resourceclaims/{claim['metadata']['name']}"
    return (
        "Preparing a claim of 8 GPUs, with its API call (baseline: that call alone, from Python)",
        timed(ROUNDS, prepared, before=lambda: unprepare(message)),
        timed(ROUNDS, lambda: api.open(path).read()),
    )


def withdrawal(api, agent, name):
    watch = api.open(f"{SLICES}?watch=1&resourceVersion=0")

    def await_devices(count):
        while len(json.loads(watch.readline())["object"]["spec"]["devices"]) != count:
            pass

    def inject():
        agent.run("inject", "--gpu", 0, "--ecc", 1)
        await_devices(7)

    def clear():
        agent.run("clear", "--gpu", 0, expect=None)
        await_devices(8)

    def touch():
        api.open(f"{SLICES}/{name}", "PATCH", json.dumps({"metadata": {"labels": {"t": str(time.time_ns())}}})).read()
        watch.readline()

    figure = timed(ROUNDS, inject, before=clear)
    return (
        "From `inject` to a watcher seeing the slice without it (baseline: a bare patch)",
        figure,
        timed(ROUNDS, touch),
    )


def main():
    cluster = Cluster()
    dra, api = Dra(cluster), Api(cluster)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        host = Host(scratch / "host")
        nvlink_pairs(host)
        cluster.provide_device_nodes(host)
        Path("/run/nvidia").symlink_to(host.root / "run/nvidia")
        settings = {"interval": "1s", "pools": [{"groups": "nvlink", "rule": "require", "via": "dra"}]}
        agent = Agent(scratch / "agent", host, cluster.options, **settings).start().ready()
        dra.install(agent)
        pod = cluster.wait_running(dra.submit(8))
        rows = [preparation(api, dra.claim_of(pod))]
        dra.delete(pod)
        rows.append(withdrawal(api, agent, dra.slices()[0]["metadata"]["name"]))
        agent.run("clear", "--gpu", 0)
        settles(lambda: len(dra.names()), 8)
        agent.stop()

        proxy = ApiProxy(cluster, scratch / "proxy")
        agent.options += proxy.options
        agent.start().ready()
        settles(lambda: cluster.condition()["status"], "True")
        proxy.requests.clear()
        lease = ("get", "lease", cluster.name, "-n", "kube-node-lease", "-o", "jsonpath={.spec.renewTime}")
        renewals, deadline = set(), time.monotonic() + IDLE_SECONDS
        while time.monotonic() < deadline:
            renewals.add(kubectl(*lease))
            time.sleep(1)
        title = f"API writes in {IDLE_SECONDS} idle seconds (baseline: the kubelet's Lease)"
        rows.append((title, len(proxy.writes()), len(renewals) - 1))
        agent.stop()
    print("| DRA | gputend | Baseline |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
