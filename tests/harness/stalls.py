"""Stand-ins for a disk, a user directory or a driver that does not answer."""

import os
import subprocess
from pathlib import Path

from harness import settles, write

SHIM = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
int access(const char*, int), close(int), creat(const char*, int), fcntl(int, int, ...), usleep(unsigned);
long {function}(long a, long b, long c, long d, long e) {{
  if ({when} && access("{flag}", 0) == 0) close(creat("{flag}.reached", 0644));
  if ({error} && {when} && access("{flag}", 0) == 0) return usleep({delay}), errno = {error}, -1;
  while ({when} && access("{flag}", 0) == 0) usleep(10000);
  return ((long (*)(long, long, long, long, long))dlsym(RTLD_NEXT, "{function}"))(a, b, c, d, e);
}}"""


class Stall:
    """Makes a function of the C library block in the host's agents, from begin() to end().

    `when` is a condition in C on its arguments, a to e. With an `error`, such as ENOSPC, the function fails instead,
    after `delay` seconds.
    """

    def __init__(self, host, function, when="1", error="0", delay=0):
        self.flag = host.root.parent / f"stall-{function}"
        write(
            source := self.flag.with_suffix(".c"),
            SHIM.format(function=function, flag=self.flag, when=when, error=error, delay=int(delay * 1e6)),
        )
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self.flag.with_suffix(".so"), source], check=True)
        host.environment["LD_PRELOAD"] = str(self.flag.with_suffix(".so"))

    def begin(self):
        self.flag.touch()

    def is_reached(self):
        return self.flag.with_suffix(".reached").exists()

    def was_reached_during(self, action):
        self.flag.with_suffix(".reached").unlink(missing_ok=True)
        action()
        return self.is_reached()

    def end(self):
        self.flag.unlink()


class Freezer:
    """What is frozen cannot be killed, like a thread that is stuck in the kernel. It needs root and cgroup v1."""

    ROOT = Path("/sys/fs/cgroup/freezer")

    def __init__(self):
        self.group = self.ROOT / f"gputend-test-{os.getpid()}"
        self.group.mkdir()

    def freeze(self, pid, whole_process=True):
        (self.group / ("cgroup.procs" if whole_process else "tasks")).write_text(str(pid))
        (self.group / "freezer.state").write_text("FROZEN")
        settles((self.group / "freezer.state").read_text, "FROZEN\n")

    def thaw(self):
        (self.group / "freezer.state").write_text("THAWED")

    def close(self):
        self.thaw()
        settles((self.group / "tasks").read_text, "")
        self.group.rmdir()
