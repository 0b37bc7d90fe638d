"""Measures $PLUGPROBE_BIN beside the Go services that it replaces.

docs/internals/benchmark.md has the method. $PLUGPROBE_EARLIER names an earlier build to compare it with.
"""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median, quantiles

from contestants import (
    Contestant,
    Server,
    ask_by_grpc,
    launch_for_csi,
    launch_for_dra,
    start_csi_plugin,
    start_dra_plugin,
)
from process import wall_seconds
from report import Goal, Row, machine, number, print_table

CALLERS = 32
Side = tuple[Contestant, Server]


@dataclass
class Plan:
    """How much to measure. Counts of checks are for one server in one round."""

    rounds: int
    lone_checks: int
    crowd_checks: int
    traced_checks: int
    one_shots: int
    paced_servers: int
    paced_checks: int
    period_seconds: float


FULL = Plan(
    rounds=20,
    lone_checks=300,
    crowd_checks=2500,
    traced_checks=300,
    one_shots=20,
    paced_servers=7,
    # Two minutes, in which an idle Go program collects its garbage once.
    paced_checks=12,
    period_seconds=10,
)
QUICK = Plan(
    rounds=4,
    lone_checks=150,
    crowd_checks=1000,
    traced_checks=50,
    one_shots=5,
    paced_servers=2,
    paced_checks=3,
    period_seconds=1.5,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take a few seconds, for tuning")
    plan = QUICK if parser.parse_args().quick else FULL
    binary = os.environ.get("PLUGPROBE_BIN", "dist/plugprobe")
    earlier_builds = [path for path in [os.environ.get("PLUGPROBE_EARLIER")] if path]
    load_before = os.getloadavg()[0]

    with ExitStack() as stack:
        dra_plugin, csi_plugin = start_dra_plugin(stack), start_csi_plugin(stack)
        dra = [
            Contestant(program, dra_plugin, launch_for_dra) for program in ([binary, "serve"], ["baseline"], ["floor"])
        ]
        csi = [Contestant([program], csi_plugin, launch_for_csi) for program in (binary, "livenessprobe-optimised")]
        earlier = [Contestant([path, "serve"], dra_plugin, launch_for_dra) for path in earlier_builds]
        sides = [(contestant, contestant.start(stack)) for contestant in dra + csi + earlier]
        rivals = sides[:2]

        measure_lone(plan, sides)
        # The first call of a new client also connects.
        direct = ask_by_grpc(plan.rounds * plan.lone_checks // 2, *dra_plugin.dra_flags()).microseconds[1:]
        measure_paced(plan, sides)
        measure_one_shot(plan, rivals, [[binary, "probe"], ["grpc_health_probe"]])
        measure_crowd(plan, rivals)
        measure_system_calls(plan, sides)

    print(f"On {machine()}, with a load average of {load_before:.1f} at the start.\n")
    print_table("Go", shared_rows(plan, dra, with_goals=True) + dra_rows(*dra[:2]))
    print(f"\nThe two calls with no health server in front have a median of {number(median(direct))} µs.\n")
    print_table("livenessprobe", shared_rows(plan, csi, with_goals=False))
    print()
    for contestant in earlier:
        print_table("the earlier build", shared_rows(plan, [dra[0], contestant], with_goals=False))
        print()


def measure_lone(plan: Plan, sides: list[Side]) -> None:
    """One kubelet-style check at a time, back to back."""
    for contestant, server in turns(plan, sides):
        clocks = {"cpu": server.process, "plugin cpu": contestant.plugin.process}
        with contestant.plugin.expecting(plan.lone_checks):
            before = {name: process.cpu_seconds() for name, process in clocks.items()}
            contestant.samples["latency"] += server.ask(plan.lone_checks)
            for name, process in clocks.items():
                contestant.samples[name].append(1e6 * (process.cpu_seconds() - before[name]) / plan.lone_checks)
    for contestant, server in sides:
        contestant.samples["rss"].append(server.process.peak_rss_bytes() / 1024)


def measure_paced(plan: Plan, idle: list[Side]) -> None:
    """New servers, each asked once a period, at a moment of its own. Meanwhile nobody asks the idle ones."""
    with ExitStack() as stack:
        paced = [(contestant, contestant.start(stack)) for _ in range(plan.paced_servers) for contestant, _ in idle]
        time.sleep(min(plan.period_seconds, 3))  # for the warm-up's work to end
        stack.enter_context(counting_wake_ups(idle))
        before = [server.process.cpu_seconds() for _, server in paced]
        due = time.monotonic()
        for contestant, server in paced * plan.paced_checks:
            with contestant.plugin.expecting(1):
                # Apart from the counting, which would leave the plugin awake.
                due += plan.period_seconds / len(paced)
                time.sleep(max(0, due - time.monotonic()))
                contestant.samples["paced latency"] += server.ask(1)
        for (contestant, server), earlier in zip(paced, before, strict=True):
            contestant.samples["paced cpu"].append(1e6 * (server.process.cpu_seconds() - earlier) / plan.paced_checks)


@contextmanager
def counting_wake_ups(sides: list[Side]) -> Iterator[None]:
    before = [server.process.context_switches() for _, server in sides]
    yield
    for (contestant, server), earlier in zip(sides, before, strict=True):
        contestant.samples["wake-ups"].append(server.process.context_switches() - earlier)


def measure_one_shot(plan: Plan, sides: list[Side], clients: list[list[str]]) -> None:
    """Each side's client asks the first side's server."""
    flags = [f"-addr={sides[0][1].address}", "-connect-timeout=10s", "-rpc-timeout=10s"]
    for side in turns(plan, sides):
        contestant, command = side[0], clients[sides.index(side)] + flags
        with contestant.plugin.expecting(plan.one_shots):
            contestant.samples["one-shot"] += [1e6 * wall_seconds(command) for _ in range(plan.one_shots)]


def measure_crowd(plan: Plan, sides: list[Side]) -> None:
    for contestant, server in turns(plan, sides):
        crowd = ["-addr", server.address, f"-callers={CALLERS}"]
        contestant.samples["kept"].append(ask_by_grpc(plan.crowd_checks, *crowd, "-keep-connection").per_second)
        contestant.samples["new"].append(ask_by_grpc(plan.crowd_checks // 5, *crowd).per_second)
    for contestant, server in sides:
        contestant.samples["crowd rss"].append(server.process.peak_rss_bytes() / 1024)


def measure_system_calls(plan: Plan, sides: list[Side]) -> None:
    for contestant, server in sides:
        with contestant.plugin.expecting(plan.traced_checks):
            total = server.process.system_calls_during(partial(server.ask, plan.traced_checks))
        contestant.samples["system calls"].append(total / plan.traced_checks)


def turns(plan: Plan, sides: list[Side]) -> Iterator[Side]:
    """A B, B A, A B and so on, so that a drift in the machine's speed falls on all."""
    for round_number in range(plan.rounds):
        yield from reversed(sides) if round_number % 2 else sides


def shared_rows(plan: Plan, contestants: list[Contestant], with_goals: bool) -> list[Row]:
    """The figures that are taken of every contestant: plugprobe, its rival, and perhaps the floor."""

    def row(name: str, figure: str, goal: Goal | None = None) -> Row:
        return Row(name, [median(each.samples[figure]) for each in contestants], goal if with_goals else None)

    pace = f"at one check in {plan.period_seconds:g} s"
    return [
        row("CPU per check, back to back (µs)", "cpu", Goal(0.33, 0.28)),
        row(f"CPU per check, {pace} (µs)", "paced cpu"),
        row("the plugin's CPU per check (µs)", "plugin cpu"),
        row("median latency (µs)", "latency"),
        Row("99th-percentile latency (µs)", [quantiles(each.samples["latency"], n=100)[-1] for each in contestants]),
        row(f"median latency, {pace} (µs)", "paced latency", Goal(1.0, 0.85)),
        row("system calls per check", "system calls"),
        row("peak RSS (KiB)", "rss", Goal(0.060, 0.045)),
        row("wake-ups while idle", "wake-ups", Goal(0, 0, absolute=True)),
        Row(
            "binary size (KiB)",
            [each.samples["size"][0] for each in contestants[:2]],
            Goal(688, 640, absolute=True) if with_goals else None,
        ),
    ]


def dra_rows(ours: Contestant, theirs: Contestant) -> list[Row]:
    def row(name: str, figure: str, goal: Goal | None = None) -> Row:
        return Row(name, [median(ours.samples[figure]), median(theirs.samples[figure])], goal)

    crowd = f"checks a second, {CALLERS} callers that"
    return [
        row(f"peak RSS after {CALLERS} callers (KiB)", "crowd rss"),
        row(f"{crowd} keep their connections", "kept", Goal(3, 5, higher_is_better=True)),
        row(f"{crowd} connect each time", "new"),
        row("one-shot wall time, beside `grpc_health_probe` (µs)", "one-shot", Goal(0.20, 0.12)),
    ]


if __name__ == "__main__":
    main()
