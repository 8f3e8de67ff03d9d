"""An image with Debian's real hipcc and HIP runtime, of which only the calls that need a GPU are faked."""

import hashlib
import json
import os
import platform
import shutil

import pytest

from harness import ROOT, write
from harness.release import run

IMAGE = "rocm-stand-in:1"
TARGET = "gfx90a"  # hipcc would ask the GPU.
ENVIRONMENT = ["PATH=/usr/bin", "HIP_PATH=/usr", "ROCM_PATH=/usr", "LD_PRELOAD=/fake_hip.so"]


def load_rocm_image(directory, release):
    """Its /usr is a link to this machine's, which the release's pods are made to mount."""
    if not shutil.which("hipcc"):
        pytest.skip("the ROCm image needs hipcc")
    tree = directory / "tree"
    tree.mkdir(parents=True)
    for name in ("usr", "usr/bin", "usr/lib", "usr/lib64"):
        os.symlink(f"/machine/{name}", tree / os.path.basename(name))
    fake = ROOT / "tests/fake_hip/fake_hip.hip"
    run("hipcc", f"--offload-arch={TARGET}", "-shared", "-fPIC", "-o", tree / "fake_hip.so", fake)
    run("tar", "-C", tree, "-cf", directory / "layer.tar", ".")

    digest = hashlib.sha256((directory / "layer.tar").read_bytes()).hexdigest()
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": [*ENVIRONMENT, f"HCC_AMDGPU_TARGET={TARGET}"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    write(directory / "config.json", json.dumps(config))
    write(directory / "manifest.json", json.dumps(manifest))
    run("tar", "-C", directory, "-cf", directory / "image.tar", "manifest.json", "config.json", "layer.tar")
    run("ctr", "-n", "k8s.io", "images", "import", directory / "image.tar")

    release.values["extraVolumes"].append({"name": "usr", "hostPath": {"path": "/usr"}})
    release.values["extraVolumeMounts"].append({"name": "usr", "mountPath": "/machine/usr", "readOnly": True})
    return IMAGE
