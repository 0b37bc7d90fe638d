"""Reads the manual, and runs its commands against files and a server of the test's own."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import textwrap
import threading
import time
import unittest
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from charts import ROOT

USER_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = USER_PAGES + sorted((ROOT / "docs/internals").glob("*.md"))
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
API_FLAGS = ("--cluster-view", "--plugin-pods", "--node-condition", "--remove-taint", "--agent", "--service-health")


def blocks(*languages):
    for page in USER_PAGES:
        for _, language, text in FENCE.findall(page.read_text()):
            if language in languages:
                yield page.name, language, textwrap.dedent(text)


def commands():
    """Each line that a reader is told to type, with its page."""
    for page, language, text in blocks("sh", "console"):
        for line in text.replace("\\\n", " ").splitlines():
            if language == "console" and not line.startswith("$ "):
                continue
            if words := shlex.split(line.removeprefix("$ ").removesuffix(" &"), comments=True):
                yield page, line.removeprefix("$ "), words


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    text = prose(page)
    headings = (re.sub(r"<[^>]*>", "", heading) for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE))
    slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return slugs | set(re.findall(r'<a id="([^"]+)">', text))


def require(program, is_there):
    if not is_there:
        raise (AssertionError if os.environ.get("CI") else unittest.SkipTest)(f"{program} is missing")


def binary():
    path = ROOT / os.environ.get("PLUGPROBE_CLUSTER_BIN", "dist/plugprobe-cluster")
    require(f"{path} (make tiny FEATURES=cluster)", path.exists())
    return path


def node(name, status, message):
    conditions = [{"type": "Ready", "status": "True"}, {"type": "PluginsReady", "status": status, "message": message}]
    metadata = {"name": name, "annotations": {"theirs": "kept", "ledger.plugprobe/PluginsReady": "{}"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"conditions": conditions}}


NODES = [node("well", "True", "no check fails"), node("ill", "False", "gpu.example.com: refused: it has died")]
NODE_RESOURCE = {"name": "nodes", "singularName": "node", "kind": "Node", "namespaced": False, "verbs": ["list"]}
DOCUMENTS = {
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"apiVersion": "v1", "kind": "APIGroupList", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [NODE_RESOURCE]},
    "/api/v1/nodes": {"apiVersion": "v1", "kind": "NodeList", "metadata": {}, "items": NODES},
}


class Api(BaseHTTPRequestHandler):
    """Enough of an API server for `kubectl get nodes`."""

    def do_GET(self):
        document = DOCUMENTS.get(self.path.split("?")[0])
        body = json.dumps(document).encode()
        self.send_response(200 if document else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@cache
def server():
    """Its address, which stands in for every address in the manual."""
    api = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    api.handle_error = lambda *_: None  # gRPC clients call it too
    threading.Thread(target=api.serve_forever, daemon=True).start()
    return f"127.0.0.1:{api.server_port}"


def confine(arguments, folder):
    """Moves each path into the folder, and points each address at our server."""
    if "--" in arguments:
        arguments = [*arguments[: arguments.index("--") + 1], "true"]
    text = "\0".join(arguments).replace("$NODE_NAME", "ill")
    text = re.sub(r"\0--(listen|healthcheck-port|deadline|api-server)[=\0][^\0]*", "", text)
    text = re.sub(r"(?<=[\0=:])/(?!/)", f"{folder}/", text)
    text = re.sub(r"(-addr=|grpc:|csi:|://)(?:[\w.-]*:\d+|(?<=://)[\w.-]+)", lambda found: found[1] + server(), text)
    command, *rest = text.split("\0")
    own = {"serve": [f"--listen=unix:{folder}/health.sock"], "wait": ["--deadline=200ms"]}.get(command, [])
    if any(word.startswith(API_FLAGS) for word in rest):
        own.append(f"--api-server=http://{server()}")
    return [command, *own, *rest]


def run(arguments):
    """Runs plugprobe on an empty node, and gives its exit code and output. A server is asked its status, and stopped."""
    with tempfile.TemporaryDirectory() as folder:
        root = f"{folder}/var/lib/kubelet"
        for name in (f"{root}/plugins_registry", f"{root}/plugins", f"{root}/device-plugins", f"{folder}/probe"):
            Path(name).mkdir(parents=True)
        listed = next(text for page, _, text in blocks("ini") if page == "appliance.md")
        Path(folder, "etc").mkdir()
        Path(folder, "etc/plugprobe.conf").write_text("\n".join(confine(["check", *listed.splitlines()], folder)[1:]))
        options = {"env": {"KUBELET_ROOT": root, "NODE_NAME": "ill"}, "cwd": folder, "text": True}
        options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        status = [binary(), "status", f"unix:{folder}/health.sock"]
        if arguments[0] == "status":
            status, arguments = status + arguments[1:], ["serve", "plugins:"]
        arguments = [binary(), *confine(arguments, folder)]
        if arguments[1] != "serve":
            result = subprocess.run(arguments, check=False, timeout=60, **options)
            return result.returncode, result.stdout
        with subprocess.Popen(arguments, **options) as process:
            try:
                deadline = time.monotonic() + 60
                while process.poll() is None and time.monotonic() < deadline:
                    answer = subprocess.run(status, check=False, timeout=60, **options)
                    if "SERVING: " in answer.stdout:
                        process.terminate()
                        return answer.returncode, process.communicate(timeout=60)[0] + answer.stdout
                    time.sleep(0.02)
            finally:
                process.kill()
            return 1, process.communicate()[0]
