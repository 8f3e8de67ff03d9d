"""The bundle, on a machine that has none of the program's libraries."""

import subprocess

from harness import GPUTEND, ROOT


def test_any_user_can_run_what_root_unpacked(debian):
    subprocess.run([ROOT / "tools/bundle.sh", GPUTEND, debian.root / "opt/bundle.tar.gz"], umask=0o077, check=True)
    debian.run("tar -C /opt -xf /opt/bundle.tar.gz")
    answer = debian.run("runuser -u nobody -- /opt/gputend/gputend check --simulate mi300x")
    assert answer == "OK: 8 simulated GPUs healthy"
