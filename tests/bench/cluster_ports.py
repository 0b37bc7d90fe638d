"""Measures how long Service health ports can hold up a probe. docs/internals/cluster-benchmark.md has the method."""

import argparse
import resource
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import cluster_objects as objects
from cluster import FIRST_PORT, Asker
from cluster_objects import Collection, api_server, node_name
from process import PATIENCE_SECONDS, Process, running
from report import machine, number

SERVICES = 10_000
BALANCERS = 2700
GOAL_MS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a build with --features cluster")
    parser.add_argument("--quick", action="store_true", help="watch one round of retries, not five")
    arguments = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    services = Collection(objects.service(n, FIRST_PORT + n) for n in range(SERVICES))
    slices = Collection([objects.endpoint_slice(0, [node_name(0)])])
    flags = ["--service-health", "--node-name", node_name(0), "--nodeport-addresses=127.0.0.1/32"]
    print(f"{arguments.binary} on {machine()}, with 10,000 Services and half their ports taken.\n")
    print("| While | Slowest probe (ms) | Most CPU during one (ms) | Goal |\n|---|--:|--:|--:|")
    with ExitStack() as stack:
        for port in range(FIRST_PORT + 1, FIRST_PORT + SERVICES, 2):
            stack.enter_context(socket.create_server(("127.0.0.1", port)))
        url = stack.enter_context(api_server({"services": services, "endpointslices": slices}))
        command = [str(arguments.binary.resolve()), "serve", "--listen=127.0.0.1:0", "--api-server", url, *flags]
        process = stack.enter_context(running(command))
        port = int(process.wait_for_log(r"listening on 127\.0\.0\.1:(\d+)\n")[1])
        probe = stack.enter_context(closing(Asker(port)))

        def start() -> None:
            process.wait_for_log(r'healthcheck "production/service-9999"')

        def relist() -> None:
            services.await_watch()
            services.expire()
            services.await_watch()

        phases: dict[str, Callable[[], None]] = {
            "the ports open": start,
            "taken ports are tried again": lambda: time.sleep(2 if arguments.quick else 10),
            "the Services are listed again": relist,
            "2,700 balancers connect, ask and stay": crowd,
        }
        for name, work in phases.items():
            slowest, cpu = hold_ups(process, probe, work)
            print(f"| {name} | {number(slowest)} | {number(cpu)} | ≤ {GOAL_MS} |", flush=True)


def hold_ups(process: Process, probe: Asker, work: Callable[[], None]) -> tuple[float, float]:
    """The longest wait for an answer, and the most CPU that the server spent during one, in ms."""
    slowest = most = 0.0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        while not (slowest and job.done()):
            start, cpu = time.perf_counter(), process.cpu_seconds()
            probe.get("/livez")
            slowest = max(slowest, time.perf_counter() - start)
            most = max(most, process.cpu_seconds() - cpu)
            time.sleep(0.001)
        job.result()
    return slowest * 1000, most * 1000


def crowd() -> None:
    with ExitStack() as stack:
        balancers = []
        for n in range(BALANCERS):
            address = ("127.0.0.1", FIRST_PORT + 2 * (n % 10))
            balancers.append(stack.enter_context(socket.create_connection(address, PATIENCE_SECONDS)))
            balancers[-1].sendall(b"GET / HTTP/1.1\r\nHost: node\r\n\r\n")
        if not all(balancer.recv(1024).startswith(b"HTTP/1.1 ") for balancer in balancers):
            raise SystemExit("a balancer got no answer")


if __name__ == "__main__":
    main()
