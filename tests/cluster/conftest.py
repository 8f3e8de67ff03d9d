import os

import pytest

from harness import settles
from harness.cluster import Cluster, kubectl


@pytest.fixture(scope="session")
def lab():
    if "LAB" not in os.environ:
        pytest.skip(os.environ.get("NO_LAB_BECAUSE") or "run these through tests/lab/kube-lab, as ./dev test does")
    return Cluster()


@pytest.fixture(autouse=True)
def cluster(lab):
    """Automatic, so that it is torn down after the agents."""
    yield lab
    lab.delete_pods()
    for collection in (
        "api/v1/%s/events",
        "apis/coordination.k8s.io/v1/%s/leases",
        "apis/policy/v1/%s/poddisruptionbudgets",
    ):
        kubectl("delete", "--raw", "/" + collection % "namespaces/default")
    kubectl("patch", "node", lab.name, "--type=merge", "-p", '{"spec": {"taints": null}}')
    kubectl("label", "node", lab.name, "teardown-", *(f"{key}-" for key in lab.labels()))
    settles(lab.offered, {})


@pytest.fixture
def deploy(cluster, host, serve):
    def start(*options, **settings):
        cluster.provide_device_nodes(host)
        return serve(*cluster.options, *options, **settings)

    return start
