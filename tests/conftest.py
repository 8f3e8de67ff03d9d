"""Fixtures shared by the end-to-end and the cluster tests."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import CAPTURES, GPUTEND
from harness.agent import Agent
from harness.host import Host, gputend
from harness.runs import Run

NO_CAPTURES = f"the captures from real machines are not in {CAPTURES}"

# Where ./dev unpacks Prometheus, gmond and ptxas.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
for place in ("servers/usr/bin", "servers/usr/sbin", "ptxas-12.9/bin"):
    os.environ["PATH"] = f"{CACHE}/gputend/{place}:{os.environ['PATH']}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    # The captures are not ours to ship, so a clone without them must pass too.
    if report.skipped and os.environ.get("CI") == "true" and NO_CAPTURES not in report.longrepr[2]:
        report.outcome = "failed"
        report.longrepr = f"with CI=true a skip is a failure. {report.longrepr[2]}"


@pytest.fixture
def scratch():
    """Short enough for socket paths, and open to other users."""
    path = Path(tempfile.mkdtemp(prefix="gputend-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def host(scratch):
    return Host(scratch / "host")


@pytest.fixture
def captures():
    if not CAPTURES.is_dir():
        pytest.skip(NO_CAPTURES)
    return CAPTURES


@pytest.fixture
def serve(scratch, host):
    """Starts an agent on the host, or on other source options, and sees that it ends cleanly."""
    agents = []

    def start(*options, name="agent", **settings):
        agent = Agent(scratch / name, host, options, **settings)
        agents.append(agent)
        return agent.start()

    yield start
    for agent in agents:
        agent.close()


@pytest.fixture
def as_nobody(scratch):
    """Settings that run gputend as an ordinary user."""
    if os.geteuid() != 0:
        pytest.skip("changing user needs root")
    settings = {"user": 65534, "group": 65534, "program": shutil.copy(GPUTEND, scratch)}
    if "shared libraries" in gputend("--version", expect=None, **settings).stderr:
        pytest.skip("other users cannot read the libraries that were installed for this one")
    return settings


@pytest.fixture
def start():
    """Starts a `gputend run`, and ends it with the test."""
    runs = []

    def run(*arguments, **settings):
        runs.append(Run(*arguments, **settings))
        return runs[-1]

    yield run
    for each in runs:
        each.close()
