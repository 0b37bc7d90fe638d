"""Measures $PLUGPROBE_BIN beside the grpc-go baseline, on one DRA plugin. docs/benchmark.md has the method."""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from process import Process, locate, running, wall_seconds
from report import Goal, Row, machine, number, print_table

DRIVER = "gpu.example.com"
CALLERS = 32


@dataclass
class Plan:
    """How much to measure. Counts of checks are for one server in one round."""

    rounds: int
    lone_checks: int
    crowd_checks: int
    traced_checks: int
    one_shots: int
    idle_seconds: float


FULL = Plan(rounds=20, lone_checks=500, crowd_checks=5000, traced_checks=500, one_shots=20, idle_seconds=10)
QUICK = Plan(rounds=4, lone_checks=150, crowd_checks=1000, traced_checks=50, one_shots=5, idle_seconds=0.3)


@dataclass
class Plugin:
    """The DRA plugin that both servers check."""

    process: Process
    root: Path

    def flags(self) -> list[str]:
        return ["--kubelet-root", str(self.root), "--driver-name", DRIVER]

    def calls(self) -> list[int]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.root / "counts"))
            started = json.load(connection.makefile())["started"]
        methods = ("/GetInfo", "/NodePrepareResources")
        return [sum(count for name, count in started.items() if name.endswith(method)) for method in methods]

    @contextmanager
    def expecting(self, checks: int) -> Iterator[None]:
        """Ends the benchmark unless the block makes each of the two calls once per check."""
        before = self.calls()
        yield
        made = [after - earlier for after, earlier in zip(self.calls(), before, strict=True)]
        if made != [checks, checks]:
            raise SystemExit(f"{checks} lone checks made {made[0]} GetInfo and {made[1]} Prepare calls")


@dataclass
class Side:
    """One contestant: its server, its one-shot client, and its samples by figure."""

    server: Process
    address: str
    one_shot: list[str]
    samples: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take a few seconds, for tuning")
    plan = QUICK if parser.parse_args().quick else FULL
    binary = os.environ.get("PLUGPROBE_BIN", "dist/plugprobe")
    load_before = os.getloadavg()[0]

    with ExitStack() as stack:
        plugin = start_plugin(stack)
        ours = start_side(stack, plugin, [binary, "serve"], [binary, "probe"])
        theirs = start_side(stack, plugin, ["baseline"], ["grpc_health_probe"])
        sides = [ours, theirs]

        floor = measure_lone(plan, plugin, sides)
        measure_idle(plan, sides)
        measure_one_shot(plan, plugin, sides, ours.address)
        measure_crowd(plan, sides)
        measure_system_calls(plan, plugin, sides)

    print_table(rows(ours, theirs))
    print(f"\nThe floor, the two calls with no health server in front: median {number(median(floor))} µs,", end=" ")
    print(f"99th percentile {number(p99(floor))} µs.")
    print(f"\n{plan.rounds} rounds on {machine()}; load average {load_before:.1f} at the start.")


def start_plugin(stack: ExitStack) -> Plugin:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    command = ["dra-plugin", f"-kubelet-root={root}", f"-driver-name={DRIVER}", f"-counts-socket={root / 'counts'}"]
    process = stack.enter_context(running(command))
    process.wait_for_log("ready\n")
    return Plugin(process, root)


def start_side(stack: ExitStack, plugin: Plugin, server: list[str], one_shot: list[str]) -> Side:
    process = stack.enter_context(running([*server, "--listen", "127.0.0.1:0", *plugin.flags()]))
    side = Side(process, process.wait_for_log(r"listening on (\S+)\n")[1], one_shot)
    side.samples["size"].append(Path(locate(server[0])).stat().st_size / 1024)
    ask(100, "-addr", side.address)
    return side


def measure_lone(plan: Plan, plugin: Plugin, sides: list[Side]) -> list[float]:
    """One kubelet-style check at a time. Returns the floor's latencies, taken between the turns."""
    floor = []
    for side in turns(plan, sides):
        clocks = {"cpu": side.server, "plugin cpu": plugin.process}
        with plugin.expecting(plan.lone_checks):
            before = {name: process.cpu_seconds() for name, process in clocks.items()}
            side.samples["latency"] += ask(plan.lone_checks, "-addr", side.address).microseconds
            for name, process in clocks.items():
                side.samples[name].append(1e6 * (process.cpu_seconds() - before[name]) / plan.lone_checks)
        # The first call of a new client also connects.
        floor += ask(plan.lone_checks // 2, *plugin.flags()).microseconds[1:]
    for side in sides:
        side.samples["rss"].append(side.server.peak_rss_bytes() / 1024)
    return floor


def measure_idle(plan: Plan, sides: list[Side]) -> None:
    before = [side.server.context_switches() for side in sides]
    time.sleep(plan.idle_seconds)
    for side, earlier in zip(sides, before, strict=True):
        side.samples["wake-ups"].append(side.server.context_switches() - earlier)


def measure_one_shot(plan: Plan, plugin: Plugin, sides: list[Side], address: str) -> None:
    for side in turns(plan, sides):
        command = [*side.one_shot, f"-addr={address}", "-connect-timeout=10s", "-rpc-timeout=10s"]
        with plugin.expecting(plan.one_shots):
            side.samples["one-shot"] += [1e6 * wall_seconds(command) for _ in range(plan.one_shots)]


def measure_crowd(plan: Plan, sides: list[Side]) -> None:
    for side in turns(plan, sides):
        crowd = ["-addr", side.address, f"-callers={CALLERS}"]
        side.samples["kept"].append(ask(plan.crowd_checks, *crowd, "-keep-connection").per_second)
        side.samples["new"].append(ask(plan.crowd_checks // 5, *crowd).per_second)
    for side in sides:
        side.samples["crowd rss"].append(side.server.peak_rss_bytes() / 1024)


def measure_system_calls(plan: Plan, plugin: Plugin, sides: list[Side]) -> None:
    for side in sides:
        with plugin.expecting(plan.traced_checks):
            total = side.server.system_calls_during(partial(ask, plan.traced_checks, "-addr", side.address))
        side.samples["system calls"].append(total / plan.traced_checks)


def turns(plan: Plan, sides: list[Side]) -> Iterator[Side]:
    """A B, B A, A B and so on, so that a drift in the machine's speed falls on both."""
    for round_number in range(plan.rounds):
        yield from reversed(sides) if round_number % 2 else sides


@dataclass
class Timings:
    """What one run of the client saw."""

    microseconds: list[float]
    per_second: float


def ask(count: int, *flags: str) -> Timings:
    client = subprocess.run([locate("kubelet-client"), f"-count={count}", *flags], stdout=subprocess.PIPE, check=True)
    answer = json.loads(client.stdout)
    return Timings([1e6 * seconds for seconds in answer["latencies"]], count / answer["seconds"])


def p99(samples: list[float]) -> float:
    return quantiles(samples, n=100)[-1]


def rows(ours: Side, theirs: Side) -> list[Row]:
    def row(name: str, figure: str, goal: Goal | None = None) -> Row:
        return Row(name, median(ours.samples[figure]), median(theirs.samples[figure]), goal)

    return [
        row("CPU per check (µs)", "cpu", Goal(0.30, 0.20)),
        row("the plugin's CPU per check (µs)", "plugin cpu"),
        row("median latency (µs)", "latency", Goal(0.75, 0.60)),
        Row("99th-percentile latency (µs)", p99(ours.samples["latency"]), p99(theirs.samples["latency"])),
        row("system calls per check", "system calls"),
        row("peak RSS (KiB)", "rss", Goal(1 / 15, 1 / 30)),
        row(f"peak RSS after {CALLERS} callers (KiB)", "crowd rss"),
        row(
            f"checks a second, {CALLERS} callers that keep their connections", "kept", Goal(3, 5, higher_is_better=True)
        ),
        row(f"checks a second, {CALLERS} callers that connect each time", "new"),
        row("one-shot wall time, beside grpc_health_probe (µs)", "one-shot", Goal(0.20, 0.12)),
        row("wake-ups while idle", "wake-ups", Goal(0, 0, absolute=True)),
        row("binary size (KiB)", "size", Goal(768, 512, absolute=True)),
    ]


if __name__ == "__main__":
    main()
