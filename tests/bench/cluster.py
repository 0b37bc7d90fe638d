"""Measures the cluster build on generated objects, at full size and at a tenth.

docs/internals/cluster-benchmark.md has the method.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import cluster_objects as objects
from cluster_objects import Collection, api_server, node_name
from process import PATIENCE_SECONDS, Process, running
from report import machine, number

AGENTS = ("cni", "logs", "storage")
ENDPOINTS = 50
# Below the ports that the kernel hands out, and bound on loopback only.
FIRST_PORT = 12_000
MIB = 1 << 20

LIST_SECONDS = "first full list (s)"
LIST_CPU = "CPU for that list (s)"
EVENT_CPU = "CPU per watch event (µs)"
SLOWEST = "slowest answer during a relist (ms)"
RSS = "peak RSS (MiB)"
FILE_SLOWEST = "`--objects`: slowest answer during a reread (ms)"
FILE_RSS = "`--objects`: peak RSS (MiB)"
GOALS = {SLOWEST: 50, RSS: 24, FILE_SLOWEST: 50, FILE_RSS: 24}

Figures = dict[str, float]


class Asker:
    """Asks one port on a connection that it keeps."""

    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)

    def close(self) -> None:
        self.connection.close()

    def get(self, path: str) -> tuple[int, bytes]:
        self.connection.request("GET", path)
        answer = self.connection.getresponse()
        return answer.status, answer.read()

    def await_status(self, path: str, status: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            # The pause comes first, so that one request is nearly always enough.
            time.sleep(0.0005)
            if self.get(path)[0] == status:
                return
        raise SystemExit(f"{path} never gave {status}: {self.get(path)}")

    def slowest_during(self, path: str, work: Callable[[], None]) -> float:
        """The longest wait for an answer, in ms. Every answer must be 200."""
        slowest = 0.0
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(work)
            while not (slowest and job.done()):
                start = time.perf_counter()
                if (answer := self.get(path))[0] != 200:
                    raise SystemExit(f"{path} gave {answer} while its objects were read again")
                slowest = max(slowest, time.perf_counter() - start)
                time.sleep(0.001)
            job.result()
        return slowest * 1000


@dataclass
class Scene:
    """A cluster, and one answer that a watch event can switch between 200 and 503."""

    flags: list[str]
    collections: dict[str, Collection]
    switch: Callable[[bool], None]
    # Whether the server, whose own port is given, holds every object.
    is_whole: Callable[[Asker], bool]
    path: str = "/"
    port: int | None = None


def agents(count: int) -> Scene:
    collections = {f"app={agent}": Collection(objects.pod(agent, n) for n in range(count)) for agent in AGENTS}
    collections["nodes"] = Collection(map(objects.node, range(count)))

    def is_whole(server: Asker) -> bool:
        metrics = server.get("/metrics")[1].decode()
        return all(f'agent_ready_total{{agentName="{agent}"}} {count}\n' in metrics for agent in AGENTS)

    return Scene(
        flags=["--agent-grace=0", *(f"--agent={agent}=app={agent}" for agent in AGENTS)],
        collections=collections,
        switch=lambda ready: collections["app=cni"].modify(objects.pod("cni", 0, ready)),
        is_whole=is_whole,
        path=f"/healthz/node/{node_name(0)}",
    )


def services(count: int) -> Scene:
    """Every endpoint is local, which is the most that a node could have to remember."""
    here, elsewhere = [node_name(0)] * ENDPOINTS, [node_name(1)] * ENDPOINTS
    slices = Collection(objects.endpoint_slice(n, here) for n in range(count))

    def counts_all(port: int) -> bool:
        with closing(Asker(port)) as asker:
            return bool(json.loads(asker.get("/")[1])["localEndpoints"] == ENDPOINTS)

    return Scene(
        flags=["--service-health", "--node-name", node_name(0), "--nodeport-addresses=127.0.0.1/32"],
        collections={
            "services": Collection(objects.service(n, FIRST_PORT + n) for n in range(count)),
            "endpointslices": slices,
        },
        switch=lambda local: slices.modify(objects.endpoint_slice(0, here if local else elsewhere)),
        is_whole=lambda _: all(counts_all(FIRST_PORT + n) for n in range(count)),
        port=FIRST_PORT,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a build with --features cluster")
    parser.add_argument("--quick", action="store_true", help="one round with few events, at the same sizes")
    arguments = parser.parse_args()
    binary = str(arguments.binary.resolve())
    rounds, events = (1, 100) if arguments.quick else (5, 1000)

    print(f"{arguments.binary} on {machine()}. Rounds: {rounds}.\n")
    print("| Objects | Figure | A tenth | Full size | Ratio | Goal | Reached |\n|---|---|--:|--:|--:|--:|---|")
    for title, make, size in (
        ("5,000 nodes, 3 agents each", agents, 5000),
        ("1,000 Services, 50,000 endpoints", services, 1000),
    ):
        tenth, full = (measure(binary, make(count), rounds, events) for count in (size // 10, size))
        for name, figure in full.items():
            goal = [f"≤ {GOALS[name]}", "yes" if figure <= GOALS[name] else "**no**"] if name in GOALS else ["", ""]
            cells = [title, name, number(tenth[name]), number(figure), f"{figure / tenth[name]:.2f}", *goal]
            print(f"| {' | '.join(cells)} |", flush=True)


def measure(binary: str, scene: Scene, rounds: int, events: int) -> Figures:
    """A figure that has a goal is the worst of the rounds, and any other their median."""
    samples = [from_api(binary, scene, events) | from_file(binary, scene) for _ in range(rounds)]
    figures = {"JSON (MiB)": sum(len(page) for one in scene.collections.values() for page in one.pages) / MIB}
    for name in samples[0]:
        values = [sample[name] for sample in samples]
        figures[name] = max(values) if name in GOALS else median(values)
    return figures


def from_api(binary: str, scene: Scene, events: int) -> Figures:
    collections = scene.collections.values()

    def await_watches() -> None:
        for collection in collections:
            collection.await_watch()

    def relist() -> None:
        for collection in collections:
            collection.expire()
        await_watches()

    with api_server(scene.collections) as url:
        start = time.perf_counter()
        with serving(binary, scene, "--api-server", url) as (process, server, asker):
            await_watches()
            server.await_status("/readyz", 200)
            figures = {LIST_SECONDS: time.perf_counter() - start, LIST_CPU: process.cpu_seconds()}
            insist_whole(scene, server)

            # One at a time, since a batch would hide work that is done once for each wake-up.
            before = process.cpu_seconds()
            for healthy in [False, True] * (events // 2):
                scene.switch(healthy)
                asker.await_status(scene.path, 200 if healthy else 503)
            figures[EVENT_CPU] = (process.cpu_seconds() - before) / events * 1e6

            figures[SLOWEST] = asker.slowest_during(scene.path, relist)
            insist_whole(scene, server)
            figures[RSS] = process.peak_rss_bytes() / MIB
    for collection in collections:
        collection.end_watch()
    return figures


def from_file(binary: str, scene: Scene) -> Figures:
    items = b",\n".join(item for collection in scene.collections.values() for item in collection.items)
    with tempfile.TemporaryDirectory() as folder:
        good, broken, path = (Path(folder, name) for name in ("good", "broken", "objects.json"))
        good.write_bytes(b'{"kind":"List","items":[%b]}' % items)
        broken.touch()
        path.hardlink_to(good)
        with serving(binary, scene, "--objects", str(path)) as (process, server, asker):
            server.await_status("/readyz", 200)

            # Readiness falls with the broken file, and so shows when the good one has been read.
            def reread() -> None:
                for file, status in ((broken, 503), (good, 200)):
                    file.replace(path)
                    server.await_status("/readyz", status)

            insist_whole(scene, server)
            slowest = asker.slowest_during(scene.path, reread)
            insist_whole(scene, server)
            return {FILE_SLOWEST: slowest, FILE_RSS: process.peak_rss_bytes() / MIB}


@contextmanager
def serving(binary: str, scene: Scene, *source: str) -> Iterator[tuple[Process, Asker, Asker]]:
    """Yields the process, an asker of its own port, and an asker of the scene's answer."""
    with running([binary, "serve", "--listen=127.0.0.1:0", *scene.flags, *source]) as process:
        port = int(process.wait_for_log(r"listening on 127\.0\.0\.1:(\d+)\n")[1])
        with closing(Asker(port)) as server, closing(Asker(scene.port or port)) as asker:
            yield process, server, asker


def insist_whole(scene: Scene, server: Asker) -> None:
    if not scene.is_whole(server):
        raise SystemExit("the server does not hold every object")


if __name__ == "__main__":
    main()
