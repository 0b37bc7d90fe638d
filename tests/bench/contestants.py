"""The plugins and the health servers of the benchmark, and how each server is asked."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path

from process import PATIENCE_SECONDS, Process, locate, running

DRIVER = "gpu.example.com"
WARM_UP_CHECKS = 100


@dataclass
class Plugin:
    """A plugin that several servers check, and the methods that one check calls."""

    process: Process
    root: Path
    methods: list[str]

    def dra_flags(self) -> list[str]:
        return ["--kubelet-root", str(self.root), "--driver-name", DRIVER]

    def calls(self) -> list[int]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.root / "counts"))
            started = json.load(connection.makefile())["started"]
        return [sum(count for name, count in started.items() if name.endswith(f"/{method}")) for method in self.methods]

    @contextmanager
    def expecting(self, checks: int) -> Iterator[None]:
        """Ends the benchmark unless the block calls each method once per check."""
        before = self.calls()
        yield
        for method, after, earlier in zip(self.methods, self.calls(), before, strict=True):
            if after - earlier != checks:
                raise SystemExit(f"{checks} lone checks made {after - earlier} {method} calls")


@dataclass
class Server:
    """One running health server."""

    process: Process
    address: str
    # Makes that many checks, one after another, and returns their latencies in microseconds.
    ask: Callable[[int], list[float]]


@dataclass
class Contestant:
    """A program that checks a plugin, and its samples by figure."""

    program: list[str]
    plugin: Plugin
    launch: Callable[[ExitStack, list[str], Plugin], Server]
    samples: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def start(self, stack: ExitStack) -> Server:
        """Each server runs a copy of the file, so that none keeps another's code in the processor's caches."""
        original = Path(locate(self.program[0]))
        copy = shutil.copy(original, stack.enter_context(tempfile.TemporaryDirectory()))
        server = self.launch(stack, [str(copy), *self.program[1:]], self.plugin)
        server.ask(WARM_UP_CHECKS)
        self.samples["size"].append(original.stat().st_size / 1024)
        return server


def start_dra_plugin(stack: ExitStack) -> Plugin:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    command = ["dra-plugin", f"-kubelet-root={root}", f"-driver-name={DRIVER}"]
    return start_plugin(stack, command, root, ["GetInfo", "NodePrepareResources"])


def start_csi_plugin(stack: ExitStack) -> Plugin:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return start_plugin(stack, ["csi-plugin", f"-socket={root / 'csi.sock'}"], root, ["Probe"])


def start_plugin(stack: ExitStack, command: list[str], root: Path, methods: list[str]) -> Plugin:
    process = stack.enter_context(running([*command, f"-counts-socket={root / 'counts'}"]))
    process.wait_for_log("ready\n")
    return Plugin(process, root, methods)


def launch_for_dra(stack: ExitStack, program: list[str], plugin: Plugin) -> Server:
    process = stack.enter_context(running([*program, "--listen", "127.0.0.1:0", *plugin.dra_flags()]))
    address = process.wait_for_log(r"listening on (\S+)\n")[1]
    return Server(process, address, lambda count: ask_by_grpc(count, "-addr", address).microseconds)


def launch_for_csi(stack: ExitStack, program: list[str], plugin: Plugin) -> Server:
    # livenessprobe does not say which port it was given, so choose one for it.
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        host, port = placeholder.getsockname()
    address = f"{host}:{port}"
    flags = [f"--csi-address={plugin.root / 'csi.sock'}", f"--http-endpoint={address}"]
    process = stack.enter_context(running([*program, *flags]))
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            socket.create_connection((host, port)).close()
            return Server(process, address, lambda count: [ask_by_http(address) for _ in range(count)])
        except ConnectionRefusedError:
            if process.child.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{program[0]} never listened:\n{process.log.read_text()}") from None
            time.sleep(0.01)


@dataclass
class Timings:
    """What one run of the gRPC client saw."""

    microseconds: list[float]
    per_second: float


def ask_by_grpc(count: int, *flags: str) -> Timings:
    client = subprocess.run([locate("kubelet-client"), f"-count={count}", *flags], stdout=subprocess.PIPE, check=True)
    answer = json.loads(client.stdout)
    return Timings([1e6 * seconds for seconds in answer["latencies"]], count / answer["seconds"])


def ask_by_http(address: str) -> float:
    """One GET on a new connection, with the kubelet's headers. Returns its latency in microseconds."""
    start = time.perf_counter()
    connection = HTTPConnection(address, timeout=PATIENCE_SECONDS)
    connection.request(
        "GET", "/healthz", headers={"User-Agent": "kube-probe/1.34", "Accept": "*/*", "Connection": "close"}
    )
    response = connection.getresponse()
    body = response.read()
    connection.close()
    if response.status != 200:
        raise SystemExit(f"{address} answered {response.status}: {body!r}")
    return 1e6 * (time.perf_counter() - start)
