"""Generated Kubernetes objects, about as bulky as real ones, and a plain HTTP server that lists and watches them."""

import json
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from process import PATIENCE_SECONDS

Object = dict[str, Any]
# Takes a request's method, path and body.
Responder = Callable[[str, str, bytes], Object]

PAGE = 500
MANAGED_FIELDS = [{"manager": "kubelet", "fieldsV1": {f"f:field{n}": {".": {}, "f:value": {}} for n in range(50)}}]


def node_name(index: int) -> str:
    return f"ip-10-0-{index // 250}-{index % 250}.region-1.compute.internal"


def node(index: int) -> Object:
    labels = {f"topology.example.com/label-{n}": f"value-{index % 7}" for n in range(12)}
    images = [{"names": [f"registry.example.com/image-{n}@sha256:{n:064x}"], "sizeBytes": n << 20} for n in range(25)]
    status = {"conditions": conditions("MemoryPressure", "DiskPressure", "Ready"), "images": images}
    return {**header("Node", node_name(index), labels), "spec": {"podCIDR": "10.244.0.0/24"}, "status": status}


def pod(agent: str, index: int, ready: bool = True) -> Object:
    variables = [{"name": f"SETTING_{n}", "value": f"value of setting {n}"} for n in range(40)]
    spec = {"nodeName": node_name(index), "containers": [{"name": agent, "env": variables}]}
    status = {"phase": "Running", "conditions": conditions("Initialized", "Ready", "PodScheduled", hold=ready)}
    return {**header("Pod", f"{agent}-agent-{index:05}", {"app": agent}), "spec": spec, "status": status}


def service(index: int, port: int) -> Object:
    spec = {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "healthCheckNodePort": port}
    addresses = {"clusterIP": "10.96.0.9", "clusterIPs": ["10.96.0.9"], "ipFamilies": ["IPv4"]}
    return {**header("Service", f"service-{index}", {}), "spec": spec | addresses}


def endpoint_slice(index: int, nodes: list[str]) -> Object:
    endpoints = [
        {
            "addresses": [f"10.{index // 250}.{index % 250}.{n + 1}"],
            "conditions": {"ready": True, "serving": True, "terminating": False},
            "nodeName": name,
            "targetRef": {"kind": "Pod", "namespace": "production", "name": f"pod-{index}-{n}", "uid": f"{n:036}"},
        }
        for n, name in enumerate(nodes)
    ]
    labels = {"kubernetes.io/service-name": f"service-{index}"}
    body = {"addressType": "IPv4", "ports": [{"name": "http", "port": 8080}], "endpoints": endpoints}
    return header("EndpointSlice", f"service-{index}-abcde", labels) | body


def header(kind: str, name: str, labels: dict[str, str]) -> Object:
    metadata = {"name": name, "uid": f"{name:0>36.36}", "resourceVersion": "2", "labels": labels}
    scope = {} if kind == "Node" else {"namespace": "production"}
    return {"kind": kind, "metadata": metadata | scope | {"managedFields": MANAGED_FIELDS}}


def conditions(*kinds: str, hold: bool = True) -> list[Object]:
    return [{"type": kind, "status": str(hold), "lastTransitionTime": "2026-01-02T03:04:05Z"} for kind in kinds]


def encode(value: Object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


class Collection:
    """What one list-and-watch sees. Pages are encoded beforehand, so that serving them costs next to nothing."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self.items = [encode(item).strip() for item in objects]
        self.pages = [self.page(start) for start in range(0, len(self.items), PAGE)]
        self.events: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.watches = threading.Semaphore(0)

    def page(self, start: int) -> bytes:
        more = str(start // PAGE + 1) if start + PAGE < len(self.items) else ""
        metadata = encode({"resourceVersion": "1", "continue": more}).strip()
        return b'{"kind":"List","metadata":%b,"items":[%b]}\n' % (metadata, b",".join(self.items[start : start + PAGE]))

    def await_watch(self) -> None:
        if not self.watches.acquire(timeout=PATIENCE_SECONDS):
            raise SystemExit("no watch followed the list")

    def modify(self, item: Object) -> None:
        self.events.put(encode({"type": "MODIFIED", "object": item}))

    def delete(self, item: Object) -> None:
        self.events.put(encode({"type": "DELETED", "object": item}))

    def expire(self) -> None:
        self.events.put(encode({"type": "ERROR", "object": {"kind": "Status", "reason": "Expired", "code": 410}}))
        self.end_watch()

    def end_watch(self) -> None:
        self.events.put(None)


@contextmanager
def api_server(collections: dict[str, Collection], respond: Responder = lambda *_: {}) -> Iterator[str]:
    """Serves collections by label selector, or else by resource. `respond` answers other requests. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            collection = collections.get(query.get("labelSelector", "")) or collections.get(url.path.split("/")[-1])
            if collection is None:
                return self.answer()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n")
            if "watch" in query:
                collection.watches.release()
                end = time.monotonic() + int(query["timeoutSeconds"])
                with suppress(queue.Empty):
                    while event := collection.events.get(timeout=max(0, end - time.monotonic())):
                        self.chunk(event)
            else:
                self.chunk(collection.pages[int(query.get("continue", 0))])
            self.chunk(b"")

        def answer(self) -> None:
            request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = encode(respond(self.command, self.path, request))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

        do_POST = do_PATCH = answer

        def chunk(self, data: bytes) -> None:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
