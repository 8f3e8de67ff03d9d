"""Stands between the agent and the lab's real API server, to count requests and to throttle them."""

import json
import ssl
import threading
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import write
from harness.cluster import kubectl


class ApiProxy(ThreadingHTTPServer):
    def __init__(self, cluster, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.throttling = [], False
        self.client_context = ssl.create_default_context(cafile=cluster.lab / "cert.pem")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cluster.lab / "cert.pem", cluster.lab / "key.pem")
        self.socket = context.wrap_socket(self.socket, server_side=True)

        config = json.loads(kubectl("config", "view", "--flatten", "-o", "json"))
        self.token, self.token_file = config["users"][0]["user"]["token"], directory / "token"
        config["users"][0]["user"] = {"tokenFile": "token"}
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self.server_port}"
        write(self.token_file, self.token)
        write(directory / "kubeconfig", json.dumps(config))
        self.options = ["--kubeconfig", directory / "kubeconfig"]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def writes(self):
        return [path for method, path in self.requests if method != "GET"]


class Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 429, b'{"message": "too many requests"}'
        if not self.server.throttling:
            upstream = HTTPSConnection("127.0.0.1", 443, context=self.server.client_context)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            status, reply = response.status, response.read()
        self.server.requests.append((self.command, self.path))
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_PATCH = do_POST = relay

    def log_message(self, *_):
        pass
