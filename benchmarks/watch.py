"""Runs a command, and measures its wall time and the memory of all its processes."""

import contextlib
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

MATHFORGE = Path(sys.executable).with_name("mathforge")
REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))  # For the tests' tiny model.


def watch(
    command: Sequence[object],
    look: Callable[[psutil.Process], object] = lambda process: None,
    folder: str | None = None,
    code: int = 0,
    every: float = 0.02,
) -> float:
    """Returns its seconds. `look` is called while it runs."""
    begun = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, cwd=folder)
        while process.poll() is None:
            time.sleep(every)
            look(process)
        if process.returncode != code:
            output.seek(0)
            sys.exit(f"{command[0]} failed:\n{output.read()[-4000:]}")
    return time.perf_counter() - begun


def memory(root: psutil.Process) -> int:
    """Proportional set size, in which pages that processes share count once. Reading it slows the command."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def machine() -> str:
    gigabytes = psutil.virtual_memory().total / 1e9
    return f"{psutil.cpu_count()} {platform.machine()} cores, {gigabytes:.0f} GB, Python {platform.python_version()}"
