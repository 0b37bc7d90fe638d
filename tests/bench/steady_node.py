"""Counts what a steady node, healthy or broken, asks of the API server, and measures its memory.

docs/internals/cluster-benchmark.md has the method. It ends with an error if a figure is over its limit.
"""

import argparse
import json
import math
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cluster_objects as objects
from cluster_objects import Collection, Object, api_server
from process import PATIENCE_SECONDS, running
from report import machine, number

from node import start_plugins

NODE = objects.node_name(0)
DRIVERS = 6
PODS = 110
RESOURCE = "example.com/widget"
# What the broken node's ledger must name.
FAILING = {
    "p0.example.com",
    "pod/production/p1-agent-00000",
    "daemonset/production/p2",
    "daemonset/production/p3",
    RESOURCE,
}
MISSING_WORKLOADS = 2
SHORTEST_HEARTBEAT_SECONDS = 300
# By then the reads of a DaemonSet have slowed down to one a minute.
BACK_OFF_SECONDS = 70
# A resource is expected only once it has been healthy for 15 s.
PROVING_SECONDS = 18
RSS_LIMIT_MIB = 4


class Cluster:
    """One node's objects. It applies the patches of the Node, and counts every request but lists and watches."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.node = objects.node(0)
        self.node["status"] |= {"capacity": {RESOURCE: "4"}, "allocatable": {RESOURCE: "4"}}
        pods = [self.plugin_pod(f"p{n}") for n in range(DRIVERS)] + [self.plugin_pod("widget")]
        pods += [objects.pod(f"app-{n}", 0) for n in range(PODS - len(pods))]
        self.nodes, self.pods = Collection([self.node]), Collection(pods)
        self.slices = Collection(map(resource_slice, range(DRIVERS)))
        self.requests: list[str] = []
        self.status = ""
        self.failing: set[str] = set()

    def plugin_pod(self, name: str) -> Object:
        folders = ["plugins_registry", f"plugins/{name}.example.com"]
        paths = ["/var/lib/kubelet/device-plugins"] if name == "widget" else [f"{self.root}/{one}" for one in folders]
        pod = objects.pod(name, 0)
        pod["metadata"]["ownerReferences"] = [
            {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": True}
        ]
        pod["spec"]["volumes"] = [{"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(paths)]
        pod["spec"]["containers"][0]["volumeMounts"] = [{"name": f"v{n}"} for n in range(len(paths))]
        return pod

    def respond(self, method: str, path: str, body: bytes) -> Object:
        self.requests.append(method)
        if method == "GET":
            name = path.rpartition("/daemonsets/")[2]
            spec = self.plugin_pod(name)["spec"] | {"nodeName": ""}
            return objects.header("DaemonSet", name, {}) | {"spec": {"template": {"spec": spec}}}
        if method == "PATCH":
            patch = json.loads(body)
            self.node["metadata"] |= patch["metadata"]
            self.node["status"] |= patch["status"]
            self.nodes.modify(self.node)
            (ledger,) = patch["metadata"]["annotations"].values()
            self.failing = {check["name"] for check in json.loads(ledger)["failing"]}
            self.status = patch["status"]["conditions"][0]["status"]
        return self.node

    def break_node(self) -> None:
        (self.root / "plugins_registry/p0.example.com-reg.sock").unlink()
        self.crash(restarts=1)
        for name in ("p2", "p3"):
            self.pods.delete(self.plugin_pod(name))
        self.node["status"]["allocatable"] = {RESOURCE: "0"}
        self.nodes.modify(self.node)

    def crash(self, restarts: int) -> None:
        pod = self.plugin_pod("p1")
        states = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1}}}
        pod["status"]["conditions"] = objects.conditions("Ready", hold=False)
        pod["status"]["containerStatuses"] = [{"name": "p1", "restartCount": restarts, **states}]
        self.pods.modify(pod)


def resource_slice(index: int) -> Object:
    devices = [{"name": f"device-{n}", "attributes": {"model": {"string": "large"}}} for n in range(8)]
    pool = {"name": NODE, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": f"p{index}.example.com", "nodeName": NODE, "pool": pool, "devices": devices}
    return objects.header("ResourceSlice", f"slice-{index}", {}) | {"spec": spec}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a build with --features cluster")
    parser.add_argument("--quick", action="store_true", help="watch for 10 s, which cannot show the rate of reads")
    arguments = parser.parse_args()
    binary = str(arguments.binary.resolve())
    settling, seconds = (1, 10) if arguments.quick else (BACK_OFF_SECONDS, 2 * SHORTEST_HEARTBEAT_SECONDS)
    with ThreadPoolExecutor() as pool:
        healthy, broken = pool.map(lambda is_broken: measure(binary, is_broken, settling, seconds), (False, True))

    reads = math.inf if arguments.quick else MISSING_WORKLOADS * seconds // 60
    heartbeats = seconds // SHORTEST_HEARTBEAT_SECONDS
    rows = [
        ("patches of the Node", "PATCH", heartbeats, heartbeats),
        ("Events", "POST", 0, 0),
        ("reads of a DaemonSet", "GET", 0, reads),
        ("peak RSS (MiB)", "RSS", RSS_LIMIT_MIB, RSS_LIMIT_MIB),
    ]
    print(f"\n{arguments.binary} on {machine()}.\n\n| In {seconds} s | Healthy | Broken | Limit |\n|---|--:|--:|--:|")
    for title, key, _, limit in rows:
        cells = [number(figures[key]) if key == "RSS" else str(figures.get(key, 0)) for figures in (healthy, broken)]
        print(f"| {title} | {' | '.join(cells)} | {'' if limit == math.inf else limit} |")
    for title, key, healthy_limit, broken_limit in rows:
        if healthy.get(key, 0) > healthy_limit or broken.get(key, 0) > broken_limit:
            raise SystemExit(f"over the limit: {title}")


def measure(binary: str, is_broken: bool, settling: int, seconds: int) -> dict[str, float]:
    """The peak RSS, and the requests of each method in `seconds`."""
    with ExitStack() as stack:
        root = start_plugins(stack, DRIVERS)
        (root / "device-plugins").mkdir(exist_ok=True)
        socket = root / "device-plugins/widget.sock"
        stack.enter_context(running(["device-plugin", f"-socket={socket}"]))
        wait_until("the device plugin listens", socket.exists)
        cluster = Cluster(root)
        collections = {"nodes": cluster.nodes, "pods": cluster.pods, "resourceslices": cluster.slices}
        url = stack.enter_context(api_server(collections, cluster.respond))
        flags = ["--listen=127.0.0.1:0", f"--api-server={url}", f"--node-name={NODE}", "--interval=1s"]
        flags += [f"--kubelet-root={root}", "--plugin-pod-start=1s"]
        flags += ["--cluster-view", "--plugin-pods", "--node-condition=PluginsReady"]
        server = stack.enter_context(running([binary, "serve", "plugins:", *flags]))
        wait_until("the condition is True", lambda: cluster.status == "True")
        if is_broken:
            time.sleep(PROVING_SECONDS)
            cluster.break_node()
            wait_until(f"these fail: {FAILING}", lambda: cluster.failing == FAILING)
        time.sleep(settling)

        before, end, restarts = len(cluster.requests), time.monotonic() + seconds, 1
        while (left := end - time.monotonic()) > 0:
            if is_broken:
                # This changes the text of the failure, and nothing else.
                cluster.crash(restarts := restarts + 1)
            time.sleep(min(left, 2))
        if (cluster.status, cluster.failing) != (("False", FAILING) if is_broken else ("True", set())):
            raise SystemExit(f"the verdict has changed:\n{server.log.read_text()}")
        return {**Counter(cluster.requests[before:]), "RSS": server.peak_rss_bytes() / (1 << 20)}


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting until {what}")
        time.sleep(0.05)


if __name__ == "__main__":
    main()
