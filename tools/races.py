"""Fails if ThreadSanitizer's logs in a directory have a report of our code.

gRPC is linked as Debian built it, so the sanitizer cannot see its locks, and reports it in every run. A suppression
would also hide our handlers, which have gRPC further down their stacks. So a race is ours if we made both
accesses, or one of them while gRPC had no part in the other. Any other report, such as one of locks taken in two
orders, is ours if our code is on top of one of its stacks.
"""

import re
import sys
from pathlib import Path

RUNTIME = re.compile(r"libsanitizer|/usr/include/c\+\+|libstdc\+\+|^\s*#\d+ (void )?std::")
OURS = re.compile(r" \.\./src/|^\s*#\d+ gputend::")
SETTING = re.compile(r"Thread T\d+ .*created by|Location is|Mutex M\d+ .*created at")


def made_by_us(access: str) -> bool:
    frames = [line for line in access.splitlines() if re.match(r"\s*#", line) and not RUNTIME.search(line)]
    return bool(frames and OURS.search(frames[0]))


def is_ours(report: str) -> bool:
    events = [stack for stack in report.split("\n\n") if not SETTING.match(stack.strip())]
    if "data race" not in report:
        return "grpc" not in report or any(map(made_by_us, events))
    accesses = events[:2]
    ours = [made_by_us(access) for access in accesses]
    return all(ours) or (any(ours) and not any("grpc" in access for access in accesses))


def main(directory: Path) -> int:
    logs = "".join(file.read_text(errors="replace") for file in directory.iterdir())
    reports = [text for text in logs.split("=" * 18) if "WARNING: ThreadSanitizer" in text]
    if not reports:
        print("not even gRPC was reported, so the sanitizer did not run or its logs are elsewhere")
        return 1
    ours = [report for report in reports if is_ours(report)]
    print(*ours[:10], f"{len(ours)} reports of our code, and {len(reports) - len(ours)} of libraries", sep="\n")
    return 1 if ours else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
