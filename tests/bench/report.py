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
    """One figure of plugprobe, of the program that it replaces and, if it has one, of the floor."""

    name: str
    figures: list[float]
    goal: Goal | None = None

    def cells(self) -> list[str]:
        ours, theirs, *floor = self.figures
        ratio, floor_ratio = (f"{each[0] / theirs:.3f}" if each and theirs else "" for each in ([ours], floor))
        goal = self.goal.cells(ours, ours / theirs if theirs else float("nan")) if self.goal else ["", "", ""]
        return [self.name, number(ours), number(theirs), ratio, floor_ratio, *goal]


def print_table(rival: str, rows: list[Row]) -> None:
    """Leaves out the columns that no row fills."""
    titles = ["Figure", "plugprobe", rival, "Ratio", "The floor's ratio", "Must", "Aim", "Reached"]
    rules = ["---", *["--:"] * 6, "---"]
    columns = [column for column in zip(titles, rules, *(row.cells() for row in rows), strict=True) if any(column[2:])]
    for line in zip(*columns, strict=True):
        print(f"| {' | '.join(line)} |")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, Linux {platform.release()}"
