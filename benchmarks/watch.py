"""Runs a command, and measures its wall time and the peak memory of all its processes."""

import contextlib
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

MATHFORGE = Path(sys.executable).with_name("mathforge")
_SECONDS_BETWEEN_SAMPLES = 1


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def watch(command: Sequence[object], measure_memory: bool = False) -> Cost:
    """Reading memory takes CPU time from the command, so leave it off where steps are compared."""
    begun, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            if measure_memory:
                peak = max(peak, _memory(process))
            time.sleep(_SECONDS_BETWEEN_SAMPLES)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command[0]} failed:\n{output.read()[-4000:]}")
    return Cost(time.perf_counter() - begun, peak / 1e9)


def _memory(root: psutil.Process) -> int:
    """Proportional set size, in which pages that processes share count once."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def machine() -> str:
    memory = psutil.virtual_memory().total / 1e9
    return f"{psutil.cpu_count()} {platform.machine()} cores, {memory:.0f} GB, Python {platform.python_version()}"
