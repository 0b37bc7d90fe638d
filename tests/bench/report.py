"""Prints a benchmark's figures as a Markdown table, with ratios and goals."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Goal:
    """Bounds on a row's ratio or, if absolute, on plugprobe's own figure."""

    must: float
    aim: float
    higher_is_better: bool = False
    absolute: bool = False

    def cells(self, ours: float, ratio: float) -> list[str]:
        figure = ours if self.absolute else ratio
        sign, relation = (-1, "≥") if self.higher_is_better else (1, "≤")
        reached = [name for name, bound in (("aim", self.aim), ("must", self.must)) if sign * figure <= sign * bound]
        return [f"{relation} {self.must:.3g}", f"{relation} {self.aim:.3g}", reached[0] if reached else "**neither**"]


@dataclass
class Row:
    """One figure of plugprobe, beside the same figure of the program that it replaces."""

    name: str
    ours: float
    theirs: float
    goal: Goal | None = None

    def cells(self) -> list[str]:
        ratio = self.ours / self.theirs if self.theirs else float("nan")
        goal = self.goal.cells(self.ours, ratio) if self.goal else ["", "", ""]
        return [self.name, number(self.ours), number(self.theirs), f"{ratio:.3f}" if self.theirs else "", *goal]


def print_table(rows: list[Row]) -> None:
    print("| Figure | plugprobe | Go | Ratio | Must | Aim | Reached |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for row in rows:
        print(f"| {' | '.join(row.cells())} |")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {platform.release()}"
