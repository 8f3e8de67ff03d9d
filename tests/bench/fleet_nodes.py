"""A fleet for Prometheus to scrape: three real agents on fake GPUs, each repeated under many names."""

import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import until
from harness.agent import Agent
from harness.amd import Amd
from harness.host import Host
from harness.nvidia import MIB, Nvidia
from harness.pod_resources import PodResources

NUMBER = "xxxxxxxxxxxx"  # Stands for a node's number, in its name, its pods' names and its UUIDs.
NODE = f"node-{NUMBER}"
PODS = [f"trainer-{NUMBER}-{pod}" for pod in range(4)]
CPUS = 128


class Template:
    """Eight GPUs, held in twos by four pods."""

    def __init__(self, stack, directory, vendor):
        host = Host(directory / "host")
        host.environment["NODE_NAME"] = NODE
        if vendor == "nvidia":
            self.machine = Nvidia(host).wire(lambda *_: "switch")
            for index in range(8):
                self.machine.set(
                    index, compute_processes=f"{100 + index} {MIB}", process_utilization=f"{100 + index} 80"
                )
        else:
            self.machine = Amd(host)
        self.vendor = vendor
        ids = self.machine.uuids if vendor == "nvidia" else self.machine.addresses
        kubelet = stack.enter_context(PodResources(directory / "kubelet.sock"))
        for number, pod in enumerate(PODS):
            kubelet.hold("research", pod, "main", f"{vendor}.com/gpu", ids[2 * number : 2 * number + 2])
        settings = {"interval": "500ms", "kubernetes": {"pod_resources_socket": str(kubelet.path)}}
        settings["health"] = {"rules": {"chronic": {"threshold": 0}}}  # So that the table of such cards has rows.
        self.agent = Agent(directory / "agent", host, ["--metrics-only"], **settings).start()
        stack.callback(self.agent.stop)
        until(lambda: len(self.agent.series("gputend_gpu_workload_busy_seconds_total")) == 8)
        if vendor == "nvidia":
            until(lambda: self.agent.series("gputend_gpu_tensor_active_ratio"))
        self.uuids = [gpu["uuid"] for gpu in self.agent.status()["gpus"]]

    def scrape(self):
        page = self.agent.request("GET", "/metrics")[1]
        for uuid in self.uuids:
            page = page.replace(uuid, f"{uuid}-{NUMBER}")
        return page

    def neighbours(self):
        """What our rules read from node_exporter and kube-state-metrics, and no more."""
        yield f'node_uname_info{{nodename="{NODE}"}} 1'
        yield from ("node_memory_MemTotal_bytes 2e12", "node_memory_MemAvailable_bytes 1.5e12")
        for cpu in range(CPUS):
            yield f'node_cpu_seconds_total{{cpu="{cpu}",mode="idle"}} {0.6 * time.monotonic():.2f}'
        for pod, node in {**dict.fromkeys(PODS, NODE), f"queued-{NUMBER}": ""}.items():
            name = f'namespace="research",pod="{pod}"'
            yield f'kube_pod_status_phase{{{name},phase="{"Running" if node else "Pending"}"}} 1'
            yield f'kube_pod_container_resource_requests{{{name},node="{node}",resource="{self.vendor}_com_gpu"}} 2'


class Fleet(ThreadingHTTPServer):
    """Serves node N at /N. One in four has AMD's GPUs, and one in fifty a withdrawn NVIDIA GPU."""

    request_queue_size = 1024

    def __init__(self, size, nvidia, amd, faulty):
        super().__init__(("127.0.0.1", 0), Handler)
        self.nvidia, self.amd, self.faulty = nvidia, amd, faulty
        self.nodes = [faulty if node % 50 == 0 else amd if node % 4 == 1 else nvidia for node in range(size)]

    def job(self):
        targets = [
            {
                "targets": [f"127.0.0.1:{self.server_port}"],
                "labels": {"__metrics_path__": f"/{node}", "instance": f"node-{node:012}:9400"},
            }
            for node in range(len(self.nodes))
        ]
        return {"job_name": "gputend", "honor_labels": True, "static_configs": targets}

    def handle_error(self, *_):
        """Prometheus hangs up when it is killed. A scrape that fails shows in `up`."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        node = int(self.path[1:])
        template = self.server.nodes[node]
        page = template.scrape() + "".join(f"{line}\n" for line in template.neighbours())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(page.replace(NUMBER, f"{node:012}").encode())

    def log_message(self, *_):
        pass


@contextmanager
def simulated_fleet(directory, size):
    with ExitStack() as stack:
        vendors = {"nvidia": "nvidia", "amd": "amd", "faulty": "nvidia"}
        templates = {name: Template(stack, directory / name, vendor) for name, vendor in vendors.items()}
        templates["faulty"].machine.signal(3, 48)
        fleet = stack.enter_context(Fleet(size, **templates))
        threading.Thread(target=fleet.serve_forever, daemon=True).start()
        stack.callback(fleet.shutdown)
        yield fleet
