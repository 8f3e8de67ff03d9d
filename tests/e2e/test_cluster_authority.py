"""Which certificates of an API server are trusted, and where our credentials come from."""

import json
import socket
import ssl

import pytest

from harness import write
from harness.host import gputend
from harness.web import Authority


def kubeconfig(scratch, cluster, user):
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    }
    write(scratch / "kubeconfig", json.dumps(config))
    return scratch / "kubeconfig"


@pytest.mark.parametrize("trusted", ["intermediate", "stranger"])
def test_the_clusters_authority_need_not_be_a_root(scratch, host, serve, trusted):
    # With this file OpenSSL would have no ciphers, so the test also shows that it is not read.
    write(scratch / "openssl.cnf", "openssl_conf = a\n[a]\nproviders = b\n[b]\nnull = c\n[c]\nactivate = 1")
    host.environment["OPENSSL_CONF"] = str(scratch / "openssl.cnf")
    Authority(scratch, "stranger")
    Authority(scratch, "intermediate", below=Authority(scratch, "root")).issue("server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(scratch / "server.crt", scratch / "server.key")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        cluster = {"server": f"https://127.0.0.1:{server.getsockname()[1]}", "certificate-authority": f"{trusted}.crt"}
        file = kubeconfig(scratch, cluster, {"token": "secret"})
        options = ["--simulate", "mi300x", "--kubernetes", "--metrics-only", "--kubeconfig", file]
        serve(*options, kubernetes={"pod_resources_socket": str(scratch / "absent")})
        if trusted == "stranger":
            with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
                context.wrap_socket(server.accept()[0], server_side=True)
        else:
            with context.wrap_socket(server.accept()[0], server_side=True) as connection:
                assert connection.recv(1000).startswith(b"GET /api/v1/nodes")


@pytest.mark.parametrize(
    ("script", "complaint"),
    [("echo log in first >&2; exit 3", "sh exited with 3: log in first"), ("echo secret", "printed no ExecCredential")],
)
def test_a_credentials_plugin_that_fails_is_named_and_its_answer_is_not(scratch, script, complaint):
    user = {"exec": {"command": "sh", "args": ["-c", script]}}
    said = gputend(
        "fleet", "--kubernetes", "--kubeconfig", kubeconfig(scratch, {"server": "https://127.0.0.1:1"}, user), expect=2
    ).stderr
    assert complaint in said and "secret" not in said
