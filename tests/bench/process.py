"""Starts the processes of a benchmark and reads what the kernel counts for them."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 60


@dataclass
class Process:
    """A running child, and the file that takes its standard error."""

    child: subprocess.Popen[bytes]
    log: Path

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(pattern, self.log.read_text())):
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{self.child.args!r} never logged {pattern!r}:\n{self.log.read_text()}")
            time.sleep(0.01)
        return found

    def cpu_seconds(self) -> float:
        """User and system time of all threads, from the process's CPU clock."""
        # Python has no clock_getcpuclockid; this is how Linux numbers that clock.
        return time.clock_gettime((~self.child.pid << 3) | 2)

    def peak_rss_bytes(self) -> int:
        return 1024 * sum_of_fields(Path(f"/proc/{self.child.pid}/status"), "VmHWM")

    def context_switches(self) -> int:
        threads = Path(f"/proc/{self.child.pid}/task").glob("*/status")
        return sum(sum_of_fields(status, "ctxt_switches") for status in threads)

    def system_calls_during(self, work: Callable[[], object]) -> int:
        with tempfile.NamedTemporaryFile("r") as summary:
            command = ["strace", "-f", "-c", "-U", "calls,name", "-o", summary.name, "-p", str(self.child.pid)]
            with running(command, stop_with=signal.SIGINT) as strace:
                strace.wait_for_log("attached")
                work()
            return sum(map(int, re.findall(r"(\d+) total", summary.read())))


@contextmanager
def running(command: list[str], stop_with: signal.Signals = signal.SIGKILL) -> Iterator[Process]:
    """Runs command with no inherited variables, which could tune a runtime, and stops it afterwards."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([locate(command[0]), *command[1:]], stderr=log, env={}) as child,
    ):
        try:
            yield Process(child, Path(log.name))
        finally:
            child.send_signal(stop_with)


def locate(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise SystemExit(f"{program} not found: run this through `make bench`, after .ci/install-peers")
    return path


def wall_seconds(command: list[str]) -> float:
    """Time from spawning command to its successful exit."""
    program = locate(command[0])
    quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_WRONLY, 0) for descriptor in (1, 2)]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(program, command, {}, file_actions=quiet), 0)
    elapsed = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"{command} exited with {os.waitstatus_to_exitcode(status)}")
    return elapsed


def sum_of_fields(status: Path, name_suffix: str) -> int:
    return sum(map(int, re.findall(rf"{name_suffix}:\s+(\d+)", status.read_text())))
