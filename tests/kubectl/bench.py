"""Measures kubectl-plugprobe on files of 500 and 5,000 nodes, and fails if it misses a bound.

bench.py PROGRAM
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

RUNS = 5
NOW = "2026-06-01T12:00:00Z"
EARLIER = "2026-06-01T11:00:00Z"
DRIVER = "disk.example.com"


def node(number: int) -> Json:
    """As on a cloud's GPU node: 60 labels and the 50 images that a kubelet reports. One in ten has a broken driver."""
    is_broken = number % 10 == 0
    ledger = {
        "version": 1,
        "workloads": [
            {"name": f"plugins/plugin-{each}", "isDaemonSet": True, "runsDrivers": True} for each in range(5)
        ],
        "drivers": [{"name": name, "type": "CSIPlugin"} for name in (DRIVER, "file.example.com", "keys.example.com")],
        "resources": [{"name": "example.com/gpu"}],
        "failing": [{"name": DRIVER, "code": "refused", "since": 1780311600}] * is_broken,
    }
    states = dict.fromkeys(["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"], False)
    states |= {"Ready": True, "PluginsReady": not is_broken}
    times = {"lastHeartbeatTime": NOW, "lastTransitionTime": EARLIER}
    resources = {"cpu": "96", "memory": "1176277384Ki", "pods": "110", "example.com/gpu": "8"}
    images = [f"registry.example.com/platform/services/image-{each}" for each in range(50)]
    annotations = {f"cloud.example.com/annotation-{each}": f"{number:064}" for each in range(10)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "annotations": annotations | {"ledger.plugprobe/PluginsReady": json.dumps(ledger)},
            "creationTimestamp": EARLIER,
            "labels": {f"feature.node.example.com/label-{each}": f"value-{number}" for each in range(60)},
            "name": f"node-{number}",
        },
        "status": {
            "allocatable": resources,
            "capacity": resources,
            "conditions": [
                {"type": name, "status": str(holds), "reason": "SomeReason", "message": "what the kubelet says"} | times
                for name, holds in states.items()
            ],
            "images": [
                {"names": [f"{name}@sha256:{number:064}", f"{name}:v1.2.3"], "sizeBytes": 10**8} for name in images
            ],
        },
    }


def stuck_pod(number: int) -> Iterator[Json]:
    spec = {
        "nodeName": f"node-{number}",
        "containers": [{"name": "main", "volumeMounts": [{"name": "data"}]}],
        "volumes": [{"name": "data", "csi": {"driver": DRIVER}}],
    }
    metadata = {"name": f"pod-{number}", "namespace": f"team-{number % 50}", "creationTimestamp": EARLIER}
    yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}
    drivers = [{"name": DRIVER}] * (number % 10 != 0)
    yield {"kind": "CSINode", "metadata": {"name": f"node-{number}"}, "spec": {"drivers": drivers}}


def write(path: Path, objects: Iterator[Json]) -> None:
    """With kubectl's indentation, and one object at a time: a child's peak memory includes its parent's at the fork."""
    with path.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "items": [')
        for place, each in enumerate(objects):
            file.write(("," if place else "") + ("\n" + json.dumps(each, indent=4)).replace("\n", "\n        "))
        file.write('\n    ],\n    "kind": "List"\n}\n')


def measure(command: list[str], words: str) -> tuple[float, float, float]:
    """The median seconds, the median seconds of CPU, and the peak MiB."""
    samples = []
    for _ in range(RUNS):
        start = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) == 2 and words in output, output
        samples.append((time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    seconds, cpu, memory = zip(*samples, strict=True)
    return statistics.median(seconds), statistics.median(cpu), max(memory)


def main(program: str) -> None:
    figures = {}
    print("| Command | Nodes | File, MiB | Seconds | CPU seconds | Peak MiB |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        nodes, pods = Path(folder, "nodes.json"), Path(folder, "pods.json")
        for count in (500, 5000):
            write(nodes, map(node, range(count)))
            write(pods, (each for number in range(count) for each in stuck_pod(number)))
            for name, files, words in (
                ("nodes", [nodes], f"{DRIVER} fails on {count // 10} nodes"),
                ("why -A", [nodes, pods], f"Stuck: {count} of {count} pods"),
            ):
                command = [program, *name.split(), *(f"--objects={file}" for file in files)]
                seconds, cpu, memory = figures[name, count] = measure(command, words)
                size = sum(file.stat().st_size for file in files) / 2**20
                print(f"| `{name}` | {count:,} | {size:.0f} | {seconds:.2f} | {cpu:.2f} | {memory:.0f} |")
    seconds, cpu, memory = figures["nodes", 5000]
    assert seconds <= 3 and memory <= 100, "nodes is over 3 s or 100 MiB"
    assert cpu <= 13 * figures["nodes", 500][1], "ten times the nodes cost more than 13 times the CPU"


main(sys.argv[1])
