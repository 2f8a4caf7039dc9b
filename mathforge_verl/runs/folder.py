"""The files of one training run. docs/run-folder.md describes them."""

import json
import math
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs.checkpoints import Checkpoints
from mathforge_verl.storage import flush_to_disk, locked, read_state, replacing, write_state

_RECORDED_PACKAGES = ("mathforge-verl", "verl", "ray", "torch", "transformers")

Settings = dict[str, Any]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.jsonl"
        self.questions = self.path / "questions.jsonl"
        self.samples = self.path / "samples.jsonl"
        self.log = self.path / "train.log"
        self.train_data = self.path / "train.parquet"
        self.val_data = self.path / "val.parquet"

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise MathforgeError(f"{self.path} is not a run folder: it has no {self.manifest.name}.")
        return read_state(self.manifest)

    @property
    def checkpoints(self) -> Checkpoints:
        manifest = self.read_manifest()
        return Checkpoints(self.path / manifest["checkpoints"], manifest["run_id"])

    def checkpoint_step(self, step: int | None = None) -> int:
        """`step` if it has a whole checkpoint, and by default the last that has one."""
        steps = self.checkpoints.whole_steps()
        if not steps or step not in (None, *steps):
            found = f"only at steps {', '.join(map(str, steps))}" if steps else "none"
            raise MathforgeError(f"{self.path} has no such checkpoint: it has {found}.")
        return step or steps[-1]

    @property
    def has_results(self) -> bool:
        """A run that never finished a step has none, and its folder may go to other settings."""
        if not self.manifest.exists():
            return False
        finished = self.read_manifest()["finished_step"] is not None
        return finished or bool(self.checkpoints.latest) or any(row["step"] for row in self.read_metrics())

    def check(self, checkpoint_folder: Path, check_settings: Callable[[Settings], None]) -> None:
        """Whether `claim` would pass. If the folder has results, `check_settings` gets the settings behind them."""
        files = (self.config, self.metrics, self.questions, self.samples, self.log, self.train_data, self.val_data)
        if not self.manifest.exists() and (foreign := [file.name for file in files if file.exists()]):
            raise MathforgeError(f"{self.path} is not a run folder but has a {foreign[0]}. Choose another run_dir.")
        if not self.has_results:
            Checkpoints(checkpoint_folder, run_id="").check_all_ours()
            return
        check_settings(self.read_manifest()["settings"])
        if self.checkpoints.folder.resolve() != checkpoint_folder.resolve():
            raise MathforgeError(
                f"The run in {self.path} has its checkpoints in {self.checkpoints.folder}, not {checkpoint_folder}."
            )
        self.checkpoints.check_all_ours()

    @contextmanager
    def claim(
        self, checkpoint_folder: Path, settings: Settings, check_settings: Callable[[Settings], None]
    ) -> Iterator[None]:
        """Holds the folder for a new run, or for the rest of the one in it."""
        self.check(checkpoint_folder, check_settings)
        with ExitStack() as locks:
            for folder in dict.fromkeys([self.path.resolve(), checkpoint_folder.resolve()]):
                locks.enter_context(locked(folder))
            self.check(checkpoint_folder, check_settings)  # Another run may have ended since.
            if not self.has_results:
                inside = checkpoint_folder.is_relative_to(self.path)  # Then the run can be moved.
                manifest = {
                    "run_id": uuid.uuid4().hex,
                    "checkpoints": str(checkpoint_folder.relative_to(self.path) if inside else checkpoint_folder),
                    "finished_step": None,
                    "packages": {name: version(name) for name in _RECORDED_PACKAGES},
                    "settings": settings,
                }
                write_state(self.manifest, manifest)
            yield

    def write_config(self, text: str) -> None:
        with replacing(self.config) as partial:
            partial.write_text(text, encoding="utf-8")

    def mark_finished(self, step: int) -> None:
        write_state(self.manifest, self.read_manifest() | {"finished_step": step})

    def add_metrics(self, *rows: Mapping[str, Any]) -> None:
        _append(self.metrics, rows)

    def add_questions(self, rows: Iterable[Mapping[str, Any]]) -> None:
        _append(self.questions, rows)

    def add_samples(self, rows: Iterable[Mapping[str, Any]]) -> None:
        _append(self.samples, rows)

    def read_metrics(self) -> list[dict[str, Any]]:
        return self._read(self.metrics)

    def read_questions(self) -> list[dict[str, Any]]:
        return self._read(self.questions)

    def read_samples(self) -> list[dict[str, Any]]:
        return self._read(self.samples)

    def _read(self, file: Path) -> list[dict[str, Any]]:
        self.read_manifest()
        lines, rows = file.read_bytes().split(b"\n") if file.exists() else [], []
        for number, line in enumerate(lines, 1):
            try:
                rows.append(json.loads(line))
            except ValueError as error:
                # After the last line break may come a row that is still being written, or that a kill cut short.
                if line.strip() and number < len(lines):
                    raise MathforgeError(f"{file} is damaged: line {number} is not JSON.") from error
        return rows

    @property
    def _logs(self) -> tuple[Path, ...]:
        return self.metrics, self.questions, self.samples

    def log_sizes(self) -> dict[str, int]:
        """For a checkpoint to record."""
        files = [file for file in self._logs if file.exists()]
        for file in files:
            flush_to_disk(file)
        return {file.name: file.stat().st_size for file in files}

    def rewind(self, log_sizes: Mapping[str, int]) -> None:
        """Moves the rows that came after a checkpoint to a side file, since their steps will be run again."""
        for file in self._logs:
            size, found = log_sizes.get(file.name, 0), file.stat().st_size if file.exists() else 0
            if found < size:
                raise MathforgeError(f"{file} is shorter than when the last checkpoint was saved.")
            if found > size:
                with file.open("rb") as rows, file.with_suffix(".abandoned.jsonl").open("ab") as abandoned:
                    rows.seek(size)
                    abandoned.writelines(row for row in rows if row.endswith(b"\n"))
                os.truncate(file, size)


def _append(file: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    lines = "".join(json.dumps({key: _finite(value) for key, value in row.items()}) + "\n" for row in rows)
    with file.open("a", encoding="utf-8") as stream:
        stream.write(lines)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
