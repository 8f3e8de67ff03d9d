import http.client
import json
import re
import signal
import subprocess
from pathlib import Path

from harness import GPUTEND, ROOT, until, write
from harness.host import gputend

# What the unit and the image set, so that tests and benchmarks run the agent as operators do.
AS_SHIPPED = dict(re.findall(r"(?m)^Environment=(\w+)=(.*)", (ROOT / "packaging/host/gputend.service.in").read_text()))


class Agent:
    """A `gputend serve` process. Keyword settings become its configuration file."""

    def __init__(self, directory, host, options=(), program=GPUTEND, interval="100ms", **settings):
        self.directory, self.host, self.program = directory, host, program
        self.socket = directory / "control.sock"
        self.state_dir = directory / "state"
        self.config = directory / "config.yaml"
        self.configure(interval=interval, **settings)
        pretend = {"--simulate", "--from"} & set(options)
        self.options = [*options, *([] if pretend else host.options)]
        self.port = 0
        self.process = None

    def configure(self, **settings):
        write(self.config, json.dumps(settings))

    def spawn(self):
        command = [self.program, "serve", "--listen", f"127.0.0.1:{self.port}", "--socket", self.socket]
        command += ["--state-dir", self.state_dir, "--config", self.config, *self.options]
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=AS_SHIPPED | self.host.environment)

    def start(self):
        """A restarted agent takes the same port."""
        self.spawn()

        def announced():
            if self.process.poll() is not None:
                raise RuntimeError(f"the agent ended: {self.log}")
            return re.search(r"serving on https?://\S+:(\d+)", self.log)

        self.port = int(until(announced)[1])
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process is not None:
            print(self.log)
            if self.process.returncode is None:
                self.process.send_signal(signal.SIGCONT)
                self.stop()
            # A reader has no stderr, so this is all that shows of a sanitizer's report.
            assert "reads the driver exited with" not in self.log

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def readers(self):
        """Its live child processes, by vendor."""
        found = {}
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                try:
                    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                except OSError:
                    continue
                if "read-driver" in words:
                    found.setdefault(words[words.index("read-driver") + 1], []).append(int(pid))
        return found

    def run(self, *arguments, **settings):
        return gputend(*arguments, "--socket", self.socket, **settings)

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def status(self):
        return json.loads(self.request("GET", "/api/v1/status")[1])

    def events(self):
        return json.loads(self.request("GET", "/api/v1/events")[1])["events"]

    def gpu(self, index):
        found = [gpu for gpu in self.status()["gpus"] if gpu["index"] == index]
        assert found, f"there is no GPU {index}"
        return found[0]

    def healths(self):
        return [gpu["health"] for gpu in self.status()["gpus"]]

    def rules(self, index):
        return sorted(fault["rule"] for fault in self.gpu(index)["faults"])

    def problems(self):
        return {problem["part"]: problem["message"] for problem in self.status()["problems"]}

    def resources(self):
        return {entry["name"]: (entry["devices"], entry["usable"]) for entry in self.status()["resources"]}

    def fresh(self):
        return [gpu["index"] for gpu in self.status()["gpus"] if gpu["unread_because"] is None]

    def ready(self, count=8):
        until(lambda: len(self.fresh()) == count)
        return self

    def series(self, name, key="gpu"):
        """The metric's values by one label."""
        return {labels.get(key): value for labels, value in parse_metrics(self.request("GET", "/metrics")[1], name)}


def parse_metrics(text, name):
    return [
        (dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
        for labels, value in re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
    ]


def all_healthy_but(*unhealthy, count=8):
    return ["unhealthy" if index in unhealthy else "healthy" for index in range(count)]
