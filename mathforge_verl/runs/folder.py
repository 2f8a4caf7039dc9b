"""The files of one training run. docs/run-folder.md describes them."""

import fcntl
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError

FORMAT_VERSION = 1

_RECORDED_PACKAGES = ("mathforge-verl", "verl", "ray", "torch", "transformers")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.jsonl"
        self.questions = self.path / "questions.jsonl"
        self.log = self.path / "train.log"
        self.train_data = self.path / "train.parquet"
        self.val_data = self.path / "val.parquet"
        self.checkpoints = self.path / "checkpoints"

    @contextmanager
    def claim(self, config_yaml: str) -> Iterator[None]:
        """Holds the folder for a new run. One whose run never finished a step is used again."""
        files = (self.config, self.metrics, self.questions, self.log, self.train_data, self.val_data)
        if not self.manifest.exists() and (foreign := [file.name for file in files if file.exists()]):
            raise MathforgeError(f"{self.path} is not a run folder but has a {foreign[0]}. Choose another run_dir.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            manifest = self.manifest.open("a", encoding="utf-8")
        except OSError as error:
            raise MathforgeError(f"Cannot write the run folder {self.path}: {error.strerror}.") from error
        with manifest:
            try:
                fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MathforgeError(f"Another run is using {self.path}. Choose another run_dir.") from None
            if any(file.exists() and file.stat().st_size for file in (self.metrics, self.questions)):
                raise MathforgeError(f"{self.path} already holds a run's results. Choose another run_dir.")
            manifest.truncate(0)
            packages = {name: version(name) for name in _RECORDED_PACKAGES}
            print(json.dumps({"format_version": FORMAT_VERSION, "packages": packages}), file=manifest, flush=True)
            self.config.write_text(config_yaml, encoding="utf-8")
            yield

    def add_metrics(self, row: Mapping[str, Any]) -> None:
        _append(self.metrics, [row])

    def add_questions(self, rows: Iterable[Mapping[str, Any]]) -> None:
        _append(self.questions, rows)

    def read_metrics(self) -> list[dict[str, Any]]:
        return self._read(self.metrics)

    def read_questions(self) -> list[dict[str, Any]]:
        return self._read(self.questions)

    def _read(self, file: Path) -> list[dict[str, Any]]:
        if not self.manifest.is_file():
            raise MathforgeError(f"{self.path} is not a run folder: it has no {self.manifest.name}.")
        found = json.loads(self.manifest.read_text(encoding="utf-8"))["format_version"]
        if found > FORMAT_VERSION:
            raise MathforgeError(f"{self.path} has format version {found}. Upgrade mathforge-verl to read it.")
        # What follows the last line break is a row that is still being written, or that a kill cut short.
        return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]] if file.exists() else []


def _append(file: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    lines = "".join(json.dumps({key: _finite(value) for key, value in row.items()}) + "\n" for row in rows)
    with file.open("a", encoding="utf-8") as stream:
        stream.write(lines)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
