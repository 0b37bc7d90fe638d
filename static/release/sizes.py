#!/usr/bin/env python3
"""Prints where a tiny binary's bytes are, from the link map that "tiny" leaves."""

import argparse
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# Address, load address, size, alignment, then FILE:(SECTION).
INPUT_SECTION = re.compile(r"^ *\w+ +\w+ +(\w+) +\d+ +(\S.*):\(\.(text|rodata|data)\.?(.*)\)$", re.MULTILINE)
RUST_PATH = re.compile(r"\b[a-z_]\w*(?:::\w+)+")
STANDARD_CRATES = ("core::", "alloc::", "std::", "hashbrown::")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("--depth", type=int, default=1, help="1 for crates, 2 or more for modules, 0 for functions")
    parser.add_argument("--top", type=int, default=40, help="how many lines to print")
    options = parser.parse_args()

    sizes: Counter[str] = Counter()
    for name, size in pieces(options.map.read_text()):
        sizes[owner(name, options.depth) if options.depth else name] += size
    for name, size in [("all", sizes.total()), *sizes.most_common(options.top)]:
        print(f"{size / 1024:7.1f} KiB  {name}")


def pieces(link_map: str) -> Iterator[tuple[str, int]]:
    """Each function or constant, by its demangled name."""
    sections = INPUT_SECTION.findall(link_map)
    names = "\n".join(name_of(file, kind, section) for _, file, kind, section in sections)
    demangled = subprocess.check_output(["c++filt", "--no-verbose"], input=names, text=True).splitlines()
    return zip(demangled, (int(size, 16) for size, *_ in sections), strict=True)


def name_of(file: str, kind: str, section: str) -> str:
    if symbol := re.search(r"_R\w+", section):
        return symbol[0]
    if member := re.search(r"/lib(\w+)[^/]*\((.+?)\.", file):
        return f"lib{member[1]}::{member[2].replace('-', '_')}"
    return "unnamed::code" if kind == "text" else "unnamed::constants"


def owner(name: str, depth: int) -> str:
    """A generic function of the standard library is charged to the type that it was made for."""
    paths: list[str] = RUST_PATH.findall(name) or [name]
    path = next((path for path in paths if not path.startswith(STANDARD_CRATES)), paths[0])
    return "::".join(path.split("::")[:depth])


if __name__ == "__main__":
    main()
