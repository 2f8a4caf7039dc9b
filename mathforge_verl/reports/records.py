"""What a report needs of one run folder."""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import translate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import yaml

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError
from mathforge_verl.reports.scoring import Scoring, scoring_of
from mathforge_verl.runs import RunFolder
from mathforge_verl.runs.settings import flatten

ACCURACY = "val/accuracy"

_PREFIXES = ("val/accuracy", "train/", "groups/", "curriculum/", "gradient_mass/", "timing_s/")
_SEEDS = ("seed", "data.seed", "actor_rollout_ref.rollout.seed")
# Runs that differ only in these are repeats of one arm.
_BOOKKEEPING = (
    *("*seed", "run_dir", "notes", "stall_minutes", "accept_code_changes", "final_validation", "ray_kwargs.*"),
    *("*.experiment_name", "*.project_name", "trainer.*_dir", "trainer.*_freq", "trainer.logger", "*profiler.*"),
    *("trainer.max_*_ckpt_to_keep", "trainer.resume_mode", "trainer.val_before_train", "trainer.log_val_generations"),
)
_IS_BOOKKEEPING = re.compile("|".join(map(translate, _BOOKKEEPING))).match


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    run_id: str
    seeds: tuple[Any, ...]  # two runs are a pair if these agree
    settings: dict[str, Any]
    is_simulated: bool
    is_finished: bool
    steps: np.ndarray
    metrics: dict[str, Floats]  # one value for each of `steps`, NaN where there is none
    questions: str | None  # stands for the validation questions
    question_count: int | None
    scoring: Scoring

    @property
    def seed(self) -> Any:
        return self.seeds[0]

    @property
    def last_step(self) -> int:
        return int(self.steps[-1])

    @property
    def resolution(self) -> float:
        """What one validation response adds to the accuracy."""
        samples = self.settings.get("actor_rollout_ref.rollout.val_kwargs.n") or 1
        return 1 / (self.question_count * samples) if self.question_count else 0

    def series(self, key: str) -> Floats:
        return self.metrics[key] if key in self.metrics else np.full(len(self.steps), math.nan)

    def steps_with(self, key: str) -> np.ndarray:
        return self.steps[np.isfinite(self.series(key))]

    def rows_of(self, steps: Any) -> Any:
        return np.searchsorted(self.steps, steps)

    def at(self, step: int, key: str = ACCURACY) -> float:
        return float(self.series(key)[self.rows_of(step)])


def read_run(folder: RunFolder) -> Run | None:
    """None if it has logged nothing yet."""
    manifest, rows = folder.read_manifest(), folder.read_metrics()
    if not rows:
        return None
    try:
        settings = dict(flatten(yaml.load(folder.config.read_bytes(), yaml.CSafeLoader)))
        steps, metrics = _columns(rows, folder.metrics)
        questions, count = _validation_questions(folder.val_data, settings.get("data.prompt_key", "prompt"))
        planned = max(int(steps[-1]), settings.get("steps") or 0)
        return Run(
            folder,
            manifest["run_id"],
            tuple(settings.get(key) for key in _SEEDS),
            {key: value for key, value in settings.items() if not _IS_BOOKKEEPING(key)} | dict(_contents(manifest)),
            is_simulated=bool(manifest.get("simulated")),
            is_finished=(manifest["finished_step"] or 0) >= planned,
            steps=steps,
            metrics=metrics,
            questions=settings.get("pool.digest", questions),
            question_count=count,
            scoring=scoring_of(folder, settings),
        )
    except (OSError, ValueError, TypeError, KeyError, AttributeError, yaml.YAMLError, pa.ArrowException) as error:
        raise MathforgeError(f"Cannot read the run in {folder.path}: {type(error).__name__}: {error}") from error


def _columns(rows: list[dict[str, Any]], file: Path) -> tuple[np.ndarray, dict[str, Floats]]:
    steps = np.array([row["step"] for row in rows], np.int64)
    if (np.diff(steps) <= 0).any():
        raise MathforgeError(f"{file} is damaged: its steps repeat or are out of order.")
    keys = [key for key in set().union(*rows) if key.startswith(_PREFIXES)]
    return steps, {key: np.array([row.get(key) for row in rows], np.float64) for key in keys}


def _contents(manifest: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A path may hold other weights or code from one run to the next."""
    for key, name in (("model", "digest of the model"), ("code", "digest of your code")):
        if digest := manifest["settings"].get(key):
            yield name, digest


def _validation_questions(file: Path, prompt_key: str) -> tuple[str | None, int | None]:
    if not file.exists():
        return None, None
    table = pyarrow.parquet.ParquetFile(file).read([prompt_key, "reward_model.ground_truth"])
    return hashlib.sha256("".join(sorted(map(repr, table.to_pylist()))).encode()).hexdigest(), table.num_rows
