"""The numbers behind the plots."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.reports.arms import shared_steps, values_at
from mathforge_verl.reports.costs import COSTS, accuracy_curves, mean_spent, seconds_by_step
from mathforge_verl.reports.records import Run
from mathforge_verl.theory.bands import BANDS

_MOST_POINTS = 25
_STAGES = {
    "generation and grading": ("gen", "reward"),
    "log-probs and values": ("old_log_prob", "ref", "values"),
    "update": ("update_actor", "update_critic"),
    "weights to the rollout": ("update_weights",),
    "checkpoints": ("save_checkpoint",),
}
STAGES = (*_STAGES, "the rest")


@dataclass(frozen=True)
class Curve:
    """The mean over seeds, between the lowest seed and the highest."""

    x: list[float]
    mean: list[float]
    lowest: list[float]
    highest: list[float]

    @classmethod
    def of(cls, x: np.ndarray, by_run: Floats) -> "Curve":
        return cls(x.tolist(), *(summary(by_run, axis=0).tolist() for summary in (np.mean, np.min, np.max)))


def validation_curves(runs: Sequence[Run]) -> dict[str, Curve]:
    """Accuracy against each cost that was logged."""
    steps, accuracies = accuracy_curves(runs)
    spent = {cost: mean_spent(runs, cost, steps) for cost in COSTS}
    return {cost: Curve.of(x, accuracies) for cost, x in spent.items() if len(x) and np.isfinite(x).all()}


def training_curves(runs: Sequence[Run]) -> dict[str, Curve]:
    """Against steps. Neighbouring steps are averaged, since one step's values are mostly noise."""
    keys = ("train/accuracy", "groups/silent_share", "train/response_tokens")
    curves = {}
    for key in (*keys, "curriculum/target", "curriculum/mean_difficulty"):
        if len(steps := shared_steps(runs, key)):
            values = values_at(runs, steps, key)
            if key == "train/response_tokens":
                values /= values_at(runs, steps, "train/responses")
            starts = np.arange(0, len(steps), -(-len(steps) // _MOST_POINTS))
            x, means = (np.add.reduceat(its, starts, -1) / np.diff([*starts, len(steps)]) for its in (steps, values))
            if np.isfinite(means).all():
                curves[key.replace("response_tokens", "response_length")] = Curve.of(x, means)
    return curves


def gradient_mass(runs: Sequence[Run]) -> dict[str, float]:
    """Each band's share, averaged over the steps that had a gradient."""
    totals = np.array([sum(np.nansum(run.series(f"gradient_mass/{band}")) for run in runs) for band in BANDS])
    return dict(zip(BANDS, (totals / totals.sum()).tolist(), strict=True)) if totals.any() else {}


def seconds_by_stage(runs: Sequence[Run]) -> dict[str, float]:
    """In the mean step."""
    whole = np.concatenate([seconds_by_step(run) for run in runs])
    if not (steps := int(np.isfinite(whole).sum())):
        return {}
    seconds = {
        stage: float(sum(np.nansum(run.series(f"timing_s/{key}")) for run in runs for key in keys)) / steps
        for stage, keys in _STAGES.items()
    }
    return seconds | {STAGES[-1]: max(0.0, float(np.nanmean(whole)) - sum(seconds.values()))}
