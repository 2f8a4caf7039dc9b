"""What a report needs of one run folder."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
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
from mathforge_verl.runs.settings import any_of, flatten, may_change

ACCURACY = "val/accuracy"

_PREFIXES = ("val/accuracy", "train/", "groups/", "curriculum/", "gradient_mass/", "timing_s/", "perf/runs")
_SEEDS = ("seed", "data.seed", "actor_rollout_ref.rollout.seed")
_is_bookkeeping = any_of(
    *("*seed", "run_dir", "notes", "stall_minutes", "accept_code_changes", "final_validation", "ray_kwargs.*"),
    *("*.experiment_name", "*.project_name", "trainer.*_dir", "trainer.*_freq", "trainer.logger", "*profiler.*"),
    *("trainer.max_*_ckpt_to_keep", "trainer.resume_mode", "trainer.val_before_train", "trainer.log_val_generations"),
)
# A run may change these as it goes on, but they are what people compare.
_makes_an_arm = any_of("steps", "fast_step", "trainer.total_epochs", "trainer.resume_from_path")
_MODEL, _CODE, _TRAINING, _VALIDATION = (f"digest of {what}" for what in ("model", "code", "pool", "validation"))
# The paths that a digest stands in for.
_PATHS = {
    _MODEL: ("model_path", "actor_rollout_ref.model.path", "critic.model.path"),
    _TRAINING: ("data.train_files",),
    _VALIDATION: ("data.val_files",),
}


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

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The settings that its repeats share, wherever their files lie and however they fit in memory."""
        paths = {key for digest, keys in _PATHS.items() if digest in self.settings for key in keys}
        keys = (key for key in self.settings if key not in paths and (_makes_an_arm(key) or not may_change(key)))
        return {key: self.settings[key] for key in keys}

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


def compared_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not _is_bookkeeping(key)}


def read_run(folder: RunFolder) -> Run | None:
    """None if it has logged nothing yet."""
    manifest, rows = folder.read_manifest(), folder.read_metrics()
    if not rows:
        return None
    try:
        settings = dict(flatten(yaml.load(folder.config.read_bytes(), yaml.CSafeLoader)))
        steps, metrics = _columns(rows, folder.metrics)
        questions, count = _validation_questions(folder.val_data, settings.get("data.prompt_key", "prompt"))
        digests = _digests(folder, manifest, settings, questions)
        planned = max(int(steps[-1]), settings.get("steps") or 0)
        return Run(
            folder,
            manifest["run_id"],
            tuple(settings.get(key) for key in _SEEDS),
            compared_settings(settings) | digests,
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


def _digests(
    folder: RunFolder, manifest: dict[str, Any], settings: dict[str, Any], questions: str | None
) -> dict[str, Any]:
    """A path may hold other weights, code or questions from one run to the next. What the seed drew is left out."""
    digests = {_MODEL: manifest["settings"].get("model"), _CODE: manifest["settings"].get("code")}
    has_split_seed = settings.get("split_seed") is not None
    if has_split_seed or settings.get("data.val_files"):
        if has_split_seed or settings.get("data.val_max_samples", -1) <= 0:
            digests[_VALIDATION] = questions and questions[:12]
        if settings.get("data.train_max_samples", -1) <= 0 and folder.train_data.exists():
            digests[_TRAINING] = hashlib.sha256(folder.train_data.read_bytes()).hexdigest()[:12]
    return {name: digest for name, digest in digests.items() if digest}


def _validation_questions(file: Path, prompt_key: str) -> tuple[str | None, int | None]:
    if not file.exists():
        return None, None
    table = pyarrow.parquet.ParquetFile(file).read([prompt_key, "reward_model.ground_truth"])
    return hashlib.sha256("".join(sorted(map(repr, table.to_pylist()))).encode()).hexdigest(), table.num_rows
