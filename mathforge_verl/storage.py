"""Writing that survives a kill, and locks that end with their process."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError

FORMAT_VERSION = 1

LOCK_FILE = ".mathforge.lock"


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yields a path to write. It becomes `file` whole or not at all."""
    partial = file.with_name(f".{file.name}.partial")
    yield partial
    flush_to_disk(partial)
    partial.replace(file)


def write_state(file: Path, state: dict[str, Any]) -> None:
    with replacing(file) as partial:
        partial.write_text(json.dumps({"format_version": FORMAT_VERSION, **state}) + "\n", encoding="utf-8")


def read_state(file: Path) -> dict[str, Any]:
    try:
        state = json.loads(file.read_bytes())
        if (found := state.pop("format_version")) > FORMAT_VERSION:
            raise MathforgeError(f"{file} has format version {found}. Upgrade mathforge-verl to read it.")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise MathforgeError(f"{file} is damaged: {error!r}") from error
    return state


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / LOCK_FILE).open("a")
    except OSError as error:
        raise MathforgeError(f"Cannot write in {folder}: {error.strerror}.") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MathforgeError(f"Another run is using {folder}. Wait for it, or choose another folder.") from None
        yield
