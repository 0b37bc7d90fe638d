"""Measures $PLUGPROBE_BIN on crowded nodes: many plugins, many stale sockets, and a large table of unix sockets."""

import argparse
import os
import resource
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from process import PATIENCE_SECONDS, running
from report import number

BINARY = os.environ.get("PLUGPROBE_BIN", "dist/plugprobe")
DRA = "dra:p0.example.com"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take a few seconds, for tuning")
    rounds = 3 if parser.parse_args().quick else 9
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    print("| Node | CPU a round (ms) | Peak RSS (KiB) | Longest wait of another caller (ms) |\n|---|--:|--:|--:|")
    for count in (100, 1000):
        with ExitStack() as stack:
            measure(f"`plugins:`, {count:,} DRA plugins", rounds, start_plugins(stack, count), ["plugins:"], 200)
    for count in (400, 4000):
        with ExitStack() as stack:
            root = start_plugins(stack, 1)
            for index in range(count):
                listen(root / "plugins_registry" / f"{index}.sock").close()
            measure(f"a missing driver, {count:,} stale sockets", rounds, root, ["dra:absent.example.com"], 503)
    for count in (0, 20_000):
        with ExitStack() as stack:
            root = start_plugins(stack, 1)
            play_kubelet(stack, root, count)
            flags = [DRA, f"again={DRA}", "--kubelet-sockets=/proc/self/net/unix"]
            measure(f"`--kubelet-sockets`, two checks, {count:,} more sockets", rounds, root, flags, 200)
    print()


def start_plugins(stack: ExitStack, count: int) -> Path:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    plugins = stack.enter_context(running(["many-dra-plugins", f"-kubelet-root={root}", f"-count={count}"]))
    plugins.wait_for_log("ready\n")
    return root


def listen(path: Path) -> socket.socket:
    path.parent.mkdir(exist_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    return listener


def play_kubelet(stack: ExitStack, root: Path, more_sockets: int) -> None:
    """Holds its listener, its connection to the plugin, and both ends of many other connections."""

    def connect(path: Path) -> socket.socket:
        client = stack.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(str(path))
        return client

    # The preface and empty settings, or the plugin would hang up.
    connect(root / "plugins/p0.example.com/dra.sock").send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
    stack.enter_context(listen(root / "pod-resources" / "1"))
    # A connection in a backlog is two rows and one descriptor.
    for index in range(more_sockets // 200):
        stack.enter_context(listen(root / "others" / f"{index}.sock"))
        for _ in range(100):
            connect(root / "others" / f"{index}.sock")


def measure(name: str, rounds: int, root: Path, arguments: list[str], status: int) -> None:
    """CPU comes from rounds with one caller. In as many more, a second caller asks /ping every millisecond."""
    flags = ["--listen=127.0.0.1:0", f"--kubelet-root={root}", "--interval=1h", "--timeout=1m"]
    with running([BINARY, "serve", *arguments, *flags]) as server, ThreadPoolExecutor(1) as pool:
        address = server.wait_for_log(r"listening on (\S+)\n")[1]
        asker, pinger = (HTTPConnection(address, timeout=PATIENCE_SECONDS) for _ in range(2))
        seconds_to_get(asker, "/readyz", status)
        cpu: list[float] = []
        waits: list[float] = []
        for _ in range(rounds):
            time.sleep(1.1)  # so that no connection to a plugin is kept
            before = server.cpu_seconds()
            seconds_to_get(asker, "/readyz", status)
            cpu.append(1e3 * (server.cpu_seconds() - before))
        for _ in range(rounds):
            asking, longest = pool.submit(seconds_to_get, asker, "/readyz", status), 0.0
            while not asking.done():
                longest = max(longest, seconds_to_get(pinger, "/ping", 200))
                time.sleep(0.001)
            asking.result()
            waits.append(1e3 * longest)
        figures = [median(cpu), server.peak_rss_bytes() / 1024, median(waits)]
    print(f"| {name} | {' | '.join(map(number, figures))} |", flush=True)


def seconds_to_get(connection: HTTPConnection, path: str, status: int) -> float:
    start = time.perf_counter()
    connection.request("GET", f"{path}?verbose")
    response = connection.getresponse()
    body = response.read()
    if response.status != status or b"(unknown" in body:
        raise SystemExit(f"{path} answered {response.status}: {body[:500]!r}")
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
