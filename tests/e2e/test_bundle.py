"""The relocatable tarball, and its comparison with nvidia-smi."""

import os
import shutil
import subprocess
import tarfile

import pytest

from harness import GPUTEND, ROOT, write
from harness.host import gputend
from harness.nvidia import Nvidia
from harness.smi import smi_xml

pytestmark = pytest.mark.release_build


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "bundle.tar.gz"
    subprocess.run([ROOT / "tools/bundle.sh", GPUTEND, path], check=True)
    return path


def unpack(archive, directory):
    with tarfile.open(archive) as tar:
        tar.extractall(directory)
    return directory / "gputend"


def test_it_reads_gpus_on_a_system_with_no_c_library(archive, host):
    if os.geteuid() != 0:
        pytest.skip("chroot needs root")
    assert archive.stat().st_size < 20_000_000
    nvidia = Nvidia(host)
    unpack(archive, host.root / "opt/some where")
    write(host.root / "nvml/state", nvidia.state_file.read_bytes())
    (host.root / "bin").mkdir()
    shutil.copy("/bin/busybox", host.root / "bin")
    for applet in ("sh", "dirname", "readlink"):
        (host.root / "bin" / applet).symlink_to("busybox")
    script = 'mount -t proc proc "$0/proc" && mount --bind /dev "$0/dev" && exec chroot "$0" "$@"'
    # No --driver-root: the library is in the GPU Operator's.
    command = ["--mount", "sh", "-c", script, host.root, "/opt/some where/gputend/gputend", "check"]
    result = gputend(
        *command, program="unshare", env={"PATH": "/bin:/usr/bin:/usr/sbin", "FAKE_NVML_STATE": "/nvml/state"}
    )
    assert result.stdout == "OK: 8 GPUs healthy\n"


@pytest.mark.parametrize(("theirs", "status", "verdict"), [({}, 0, "ok"), ({"temperature": 60}, 1, "DIFFERS")])
def test_the_comparison_tells_agreement_from_difference(archive, host, scratch, theirs, status, verdict):
    nvidia = Nvidia(host, ["h100"] * 2)
    write(
        scratch / "bin/nvidia-smi",
        f"#!/bin/sh\ncat <<'END'\n{smi_xml(nvidia.gpus[0], {**nvidia.gpus[1], **theirs})}END",
    )
    (scratch / "bin/nvidia-smi").chmod(0o755)
    host.environment["PATH"] = f"{scratch}/bin:{os.environ['PATH']}"
    lines = host.run(program=unpack(archive, scratch) / "compare-with-nvidia-smi", expect=status).stdout.splitlines()
    assert [line.split()[0] for line in lines if "temperature_celsius" in line] == ["ok", verdict]
    total = len(lines) - 1
    assert lines[-1] == f"{total - status} of {total} values agree"
