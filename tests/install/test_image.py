"""The Containerfile and the archive of tools/image.sh, under Podman. The clean machine stands in for debian:12."""

import os
import shutil
import subprocess
import tarfile

import pytest

from harness import GPUTEND, ROOT

# Podman's defaults are above what a root without CAP_SYS_RESOURCE may ask for.
LIMITS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]


def output(*command):
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture
def podman(tmp_path_factory):
    """With a store of its own, in a path that is short enough for sockets."""
    if not shutil.which("podman"):
        pytest.skip("the Containerfile needs podman and runc")
    store = tmp_path_factory.mktemp("p")
    options = [f"--{name}={store / name}" for name in ("root", "runroot", "tmpdir")]

    def run(*arguments):
        return output("podman", *options, "--cgroup-manager=cgroupfs", "--events-backend=none", *arguments)

    yield run
    run("rmi", "--all", "--force")


def test_an_engine_builds_the_image_that_the_script_packs(podman, debian, scratch):
    def run(image, *arguments, options=()):
        return podman("run", "--rm", "--pull=never", "--network=none", *LIMITS, *options, image, *arguments)

    def contents(image):
        podman("export", "--output", scratch / "files.tar", podman("create", "--pull=never", image))
        with tarfile.open(scratch / "files.tar") as files:
            found = {(file.name, file.mode, file.uid, file.linkname) for file in files}
        settings = "{{.Config.Env}} {{.Config.ExposedPorts}} {{.Config.Entrypoint}} {{.Config.Cmd}}"
        return found, podman("image", "inspect", "--format", settings, image)

    # ccache tells compilations apart by their locale.
    locale = [f"--change=ENV {name}={value}" for name, value in os.environ.items() if name.startswith(("LANG", "LC_"))]
    output("tar", "--one-file-system", "-C", debian.root, "-cf", scratch / "debian.tar", ".")
    podman("import", *locale, scratch / "debian.tar", "docker.io/library/debian:12")
    cache = f"--volume={output('ccache', '--get-config', 'cache_dir')}:/root/.cache/ccache"
    recipe = ROOT / "packaging/image/Containerfile"
    podman("build", "--pull-never", "--network=host", *LIMITS, cache, "--tag=built", "--file", recipe, ROOT)

    output(ROOT / "tools/image.sh", GPUTEND, scratch / "image.tar")
    loaded = podman("load", "--input", scratch / "image.tar").split()[-1]

    assert contents("built") == contents(loaded)
    for image in ("built", loaded):
        assert run(image, "check", "--simulate", "hgx-h100") == "OK: 8 simulated GPUs healthy"
        assert run(image, "-c", "echo $0 >/tmp/x; cat /tmp/x", options=["--entrypoint=sh", "--user=nobody"]) == "sh"
