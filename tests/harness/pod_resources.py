"""The kubelet's pod-resources socket, for ids and claims that no plugin in the lab would give."""

from concurrent.futures import ThreadPoolExecutor

import grpc


def field(number, *payloads):
    """A length-delimited field of a protocol buffer."""
    payload = b"".join(part.encode() if isinstance(part, str) else part for part in payloads)
    length, size = b"", len(payload)
    while size > 0x7F:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


class PodResources:
    def __init__(self, path):
        self.path, self.pods = path, {}
        listing = grpc.unary_unary_rpc_method_handler(lambda *_: b"".join(self.pods.values()))
        self.server = grpc.server(ThreadPoolExecutor(1))
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("v1.PodResourcesLister", {"List": listing})]
        )
        self.server.add_insecure_port(f"unix://{path}")
        self.server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop(0).wait()

    def _add(self, namespace, pod, container, held):
        self.pods = {
            **self.pods,
            pod: field(1, field(1, pod), field(2, namespace), field(3, field(1, container), held)),
        }

    def hold(self, namespace, pod, container, resource, ids):
        self._add(namespace, pod, container, field(2, field(1, resource), *(field(2, each) for each in ids)))

    def claim(self, namespace, pod, container, driver, device, cdi_name=""):
        held = field(5, field(4, field(1, field(1, cdi_name)), field(2, driver), field(4, device)))
        self._add(namespace, pod, container, held)
