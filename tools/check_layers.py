"""Rejects an include that its folder's line in CMakeLists.txt does not allow, and a ternary on one vendor."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Libraries whose types stay where they are used.
CONFINED = {
    "boost/asio": ("http/",),
    "boost/beast": ("http/",),
    "CLI/": ("cli/main.cpp",),
    "cuda.h": ("gpu_test/runtime_api_test.cpp",),
    "grpcpp/": ("rpc/",),
    "nvml.h": ("sources/nvidia/nvml_api_test.cpp",),
    "sqlite3.h": ("store/",),
}
# Headers that are private to a part of their folder.
PRIVATE = {
    "sources/nvidia/nvml_api.h": "sources/nvidia/",
    "store/columns.h": "store/",
    "store/sqlite.h": "store/",
}
# Folders that describe particular vendors' hardware, and so may choose between two of them.
VENDOR_FOLDERS = ("sources/amd/", "sources/machine/", "sources/nvidia/", "sources/simulated/")


def allowed_uses(cmake_lists: str) -> dict[str, list[str]]:
    """Each folder's own name, the folders it uses, and single headers of others."""
    uses = {
        "hook": ["hook", "base"],
        "kernels": ["kernels"],
        "portable": ["base"],
    }  # These are not among the folders' libraries.
    for folder, arguments in re.findall(r"^gputend_folder\((\w+)([^)]*)\)", cmake_lists, re.MULTILINE):
        uses[folder] = [folder, *arguments.partition("USES")[2].split("LIBRARIES")[0].split()]
    return uses


def violations(name: str, source: str, uses: dict[str, list[str]]) -> Iterator[str]:
    """The forbidden includes of the file src/NAME."""
    allowed = uses.get(name.split("/")[0], [])
    for quote, header in re.findall(r'^#include ([<"])(.*)[>"]', source, re.MULTILINE):
        if quote == "<":
            if any(header.startswith(library) and not name.startswith(homes) for library, homes in CONFINED.items()):
                yield header
        elif not header.endswith(".pb.h"):
            in_reach = header in allowed or header.split("/")[0] in allowed
            if not in_reach or not name.startswith(PRIVATE.get(header, "")):
                yield header


def vendor_ternaries(name: str, source: str) -> Iterator[int]:
    """The lines of src/NAME with a ternary that would silently take a new vendor for one of the others."""
    if not name.startswith(VENDOR_FOLDERS):
        for match in re.finditer(r"[=!]=\s*(name_of\()?Vendor::k(Nvidia|Amd)\)?\s*\?", source):
            yield source.count("\n", 0, match.start()) + 1


def main() -> int:
    uses = allowed_uses((ROOT / "CMakeLists.txt").read_text())
    found: list[str] = []
    for path in sorted((ROOT / "src").rglob("*.[ch]*")):
        name, source = path.relative_to(ROOT / "src").as_posix(), path.read_text()
        found += [f"src/{name}: may not include {header}" for header in violations(name, source, uses)]
        found += [
            f"src/{name}:{number}: a ternary on one vendor; use vendor_info() or a switch without a default"
            for number in vendor_ternaries(name, source)
        ]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
