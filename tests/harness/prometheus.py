"""Debian's Prometheus."""

import json
import socket
import subprocess
import urllib.parse
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from harness import write


@contextmanager
def prometheus(directory, jobs, settings=None):
    """Runs one with these scrape_configs, and gives a function that queries it for values by one label or by all."""
    write(directory / "prometheus.yml", json.dumps({"scrape_configs": jobs, **(settings or {})}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def query(expression, label=None):
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
            response = connection.getresponse()
            assert response.status == 200, response.read()
            found = [(series["metric"], series["value"][1]) for series in json.load(response)["data"]["result"]]
            return {labels[label]: value for labels, value in found} if label else found

    options = [f"--web.listen-address=127.0.0.1:{port}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen(["prometheus", *options], cwd=directory) as server:
        try:
            yield query
        finally:
            server.kill()
