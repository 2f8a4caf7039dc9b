"""Every reply that was paid for, in a file that only grows. Its first line holds the settings behind them."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

from mathforge_verl.data.findings import quoted
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Reply
from mathforge_verl.storage import FORMAT_VERSION, write_state


class Journal:
    """Texts stay on disk, since a scoring pass has gigabytes of them. Hold the folder's lock while it is open."""

    def __init__(self, file: Path, settings: Mapping[str, Any]) -> None:
        self.file = file
        self._offsets: dict[str, int] = {}
        settings = json.loads(json.dumps(settings))
        saved = self._scan() if file.exists() else settings
        if not self._offsets:
            write_state(file, {"settings": settings})
        elif changed := [key for key in {**saved, **settings} if saved.get(key) != settings.get(key)]:
            shown = "; ".join(
                f"{key} was {quoted(str(saved.get(key)))} and is now {quoted(str(settings.get(key)))}"
                for key in changed[:3]
            )
            raise MathforgeError(
                f"{file} holds replies from other settings: {shown}. Choose another output, or delete that file."
            )
        self._stream = file.open("a+b")

    def _scan(self) -> dict[str, Any]:
        """Finds the replies, drops a last line that a kill cut short, and returns the saved settings."""
        number = 1
        with self.file.open("rb") as lines:
            try:
                header = json.loads(first := lines.readline())
                if header["format_version"] > FORMAT_VERSION:
                    raise MathforgeError(f"{self.file} has a later format. Upgrade mathforge-verl to read it.")
                settings, end = dict(header["settings"]), len(first)
                for line in lines:
                    number += 1
                    if line.endswith(b"\n"):
                        self._offsets[_parse(line)[0]] = end
                        end += len(line)
            except (ValueError, KeyError, TypeError, AttributeError):
                raise MathforgeError(
                    f"Line {number} of {self.file} is not as mathforge writes it. Remove it, or choose another output."
                ) from None
        os.truncate(self.file, end)
        return settings

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, replies: Mapping[str, Reply], seconds: float) -> None:
        """`seconds` is the time that they took together."""
        try:
            end = self._stream.seek(0, os.SEEK_END)
            for key, reply in replies.items():
                record = {"key": key, "seconds": round(seconds / len(replies), 6), **asdict(reply)}
                self._offsets[key] = end
                end += self._stream.write(json.dumps(record).encode() + b"\n")
            self._stream.flush()
            os.fsync(self._stream.fileno())
        except OSError as error:
            raise MathforgeError(f"Cannot write {self.file}: {error.strerror}.") from error

    def read(self, key: str) -> tuple[Reply, float]:
        """The reply, and its share of the time."""
        self._stream.seek(self._offsets[key])
        return _parse(self._stream.readline())[1:]

    def close(self) -> None:
        self._stream.close()


def first_day(file: Path) -> date:
    """When the journal was begun: today, if there is none. `Journal` reports a damaged one."""
    try:
        with file.open("rb") as lines:
            return date.fromisoformat(json.loads(lines.readline())["settings"]["day"])
    except (OSError, ValueError, KeyError, TypeError):
        return date.today()


def _parse(line: bytes) -> tuple[str, Reply, float]:
    record = json.loads(line)
    key, seconds = record.pop("key"), record.pop("seconds")
    return key, Reply(**record), seconds
