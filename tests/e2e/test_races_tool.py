"""tools/races.py, on reports made up in ThreadSanitizer's form."""

import subprocess
import sys

import pytest

from harness import ROOT, write

OURS = "gputend::Agent::publish() ../src/agent/agent.cpp:99"
GRPC = "grpc::ThreadManager::MainWorkLoop() <null>"
LOCK = "pthread_mutex_lock ../../../../src/libsanitizer/tsan/tsan_interceptors.cpp:4324"


def report(kind, *stacks):
    frames = ["".join(f"    #{depth} {frame}\n" for depth, frame in enumerate(stack)) for stack in stacks]
    events = "".join(f"  By thread T{number}:\n{each}\n" for number, each in enumerate(frames))
    origin = f"  Thread T1 (tid=7) created by main thread at:\n    #0 {OURS}\n"
    return f"{'=' * 18}\nWARNING: ThreadSanitizer: {kind}\n{events}{origin}"


@pytest.mark.parametrize(
    ("log", "passes"),
    [
        (report("data race", [GRPC], [GRPC, OURS]), True),
        (report("data race", [OURS, GRPC], [GRPC]), True),
        (report("data race", [OURS, GRPC], [OURS]), False),
        (report("lock-order-inversion", [LOCK, GRPC], [LOCK, GRPC]), True),
        (report("lock-order-inversion", [LOCK, OURS, GRPC], [LOCK, OURS]), False),
        (report("heap-use-after-free", [OURS, GRPC], [GRPC]), False),
        ("", False),
    ],
)
def test_only_reports_of_grpc_pass(scratch, log, passes):
    write(scratch / "logs/report.1", log)
    result = subprocess.run([sys.executable, ROOT / "tools/races.py", scratch / "logs"], capture_output=True, text=True)
    assert (result.returncode == 0, result.stderr) == (passes, "")
