"""Prints the linker script that puts the code which a DRA sidecar runs together. `make hot-code` saves it.

It runs the tiny binary under callgrind, and names each address that ran by the build's link map.
"""

import re
import signal
import subprocess
import tempfile
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from contestants import ask_by_grpc, start_dra_plugin
from process import running

BINARY, LINK_MAP = Path("dist/plugprobe"), Path("target/tiny/plugprobe.map")
# Address, load address, size, alignment, then FILE:(SECTION).
CODE_SECTION = re.compile(r"^ *(\w+) +\w+ +0*[1-9a-f]\w* +\d+ +(\S.*):\((\.text\S*)\)$", re.MULTILINE)
# An instruction's address and cost. Before that of a call stands the address that it calls.
INSTRUCTION = re.compile(r"^(?:calls=\d+ 0x(\w+).*\n)?0x(\w+)", re.MULTILINE)
CRATE_HASH = re.compile(r"Cs[0-9A-Za-z]{9,11}_(?=\d)")
SCRIPT = """\
/* Written by "make hot-code". The code that a DRA sidecar runs: a check in the order of its calls, then the start.
   A pattern that no longer matches costs some memory and time, and nothing else. */
SECTIONS {{
  .text.ordered : {{
{}
/* The rest is here too, since the linker merges equal functions only within one section. */
*(.text.*)
  }}
}} INSERT BEFORE .text;"""


def main() -> None:
    pattern_at = read_link_map()
    start, checks = profile()
    patterns = dict.fromkeys(in_call_order(checks, pattern_at) + in_call_order(start, pattern_at))
    print(SCRIPT.format("\n".join(pattern for pattern in patterns if pattern)))


def read_link_map() -> Callable[[int], str]:
    sections = sorted(
        (int(at, 16), pattern(file, name)) for at, file, name in CODE_SECTION.findall(LINK_MAP.read_text())
    )
    addresses = [address for address, _ in sections]
    return lambda address: sections[bisect(addresses, address) - 1][1]


def pattern(file: str, section: str) -> str:
    """It leaves out the crates' hashes, which change with their versions and with the architecture."""
    if section != ".text":
        return f"*({CRATE_HASH.sub('Cs*_', section)})"
    member = re.search(r"libc\.a\((.+)\)", file)
    return f"*libc.a:{member[1]}(.text)" if member else ""


def profile() -> tuple[str, str]:
    """Callgrind's counts for the server's start and first check, and for its later checks."""
    with ExitStack() as stack:
        plugin = start_dra_plugin(stack)
        counts = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "counts"
        callgrind = ["valgrind", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--compress-pos=no"]
        serve = [str(BINARY), "serve", "--listen=127.0.0.1:0", *plugin.dra_flags()]
        server = stack.enter_context(running([*callgrind, f"--callgrind-out-file={counts}", *serve], signal.SIGTERM))
        address = server.wait_for_log(r"listening on (\S+)\n")[1]
        for part in (1, 2):
            # After the pause the plugin is dialled again, as at the kubelet's pace.
            for _ in range(part):
                ask_by_grpc(20, "-addr", address)
                time.sleep(1.5)
            subprocess.run(["callgrind_control", "--dump", str(server.child.pid)], check=True, capture_output=True)
        return counts.with_suffix(".1").read_text(), counts.with_suffix(".2").read_text()


def in_call_order(counts: str, pattern_at: Callable[[int], str]) -> list[str]:
    """Each function that ran, followed by those that it calls."""
    callees: defaultdict[str, list[str]] = defaultdict(list)
    for address, target in sorted((int(address, 16), target) for target, address in INSTRUCTION.findall(counts)):
        callees[pattern_at(address)] += [pattern_at(int(target, 16))] if target else []
    order: dict[str, None] = {}
    stack = [*sorted(callees), "*(.text.main)"]
    while stack:
        if (function := stack.pop()) not in order:
            order[function] = None
            stack += reversed(callees[function])
    return list(order)


if __name__ == "__main__":
    main()
