"""What an arm spends to reach an accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.reports.arms import Arm, shared_steps, values_at
from mathforge_verl.reports.records import Run

COSTS = ("steps", "rollouts", "tokens", "seconds")

_SMOOTHING = 0.3
_ROUNDING = 1e-9
_SHARE_OF_THE_RUN = 0.6  # AdaRFT's paper looks at step 60 of about 100.


@dataclass(frozen=True)
class Reaching:
    """Costs include scoring, and are None where they were not logged or the target was not reached."""

    is_reached: bool
    costs: dict[str, float | None]
    lacks_scoring: list[str]  # the costs that are only lower bounds
    runs_reaching: int


@dataclass(frozen=True)
class ExtraSteps:
    at_step: int
    steps: int  # that the baseline needs beyond the arm's; if it never gets there, all that it has
    is_reached: bool


def seconds_by_step(run: Run) -> Floats:
    return run.series("timing_s/step") + np.nan_to_num(run.series("timing_s/logging"))


def spent(run: Run, cost: str) -> Floats:
    """By the end of each step."""
    if cost == "steps":
        return run.steps.astype(np.float64)
    keys = {"rollouts": "train/responses", "tokens": "train/response_tokens"}
    by_step = seconds_by_step(run) if cost == "seconds" else run.series(keys[cost])
    if not np.isfinite(by_step).any():
        return by_step
    first = np.nan_to_num(by_step[:1])  # The validation before training has no costs.
    return (run.scoring[cost] or 0) + np.concatenate([first, by_step[1:]]).cumsum()


def accuracy_curves(runs: Sequence[Run]) -> tuple[np.ndarray, Floats]:
    """The steps that all validated, and a row of accuracies for each run."""
    steps = shared_steps(runs)
    return steps, values_at(runs, steps)


def mean_spent(runs: Sequence[Run], cost: str, steps: np.ndarray | int) -> Floats:
    return np.mean([spent(run, cost)[run.rows_of(steps)] for run in runs], axis=0)


def reaching(runs: Sequence[Run], target: float) -> Reaching:
    """At the first validation where their mean is at the target. Nothing is known between validations."""
    steps, accuracies = accuracy_curves(runs)
    step = _first_at(steps, accuracies.mean(axis=0), target)
    costs = {cost: np.nan if step is None else float(mean_spent(runs, cost, step)) for cost in COSTS}
    return Reaching(
        step is not None,
        {cost: value if np.isfinite(value) else None for cost, value in costs.items()},
        [cost for cost in COSTS if any(run.scoring.get(cost, 0) is None for run in runs)],
        sum(_first_at(steps, its, target) is not None for its in accuracies),
    )


def _first_at(steps: np.ndarray, accuracies: Floats, target: float) -> int | None:
    reached = steps[accuracies >= target - _ROUNDING]
    return int(reached[0]) if len(reached) else None


def extra_steps(arm: Arm, baseline: Arm, at_step: int | None) -> ExtraSteps | None:
    """AdaRFT's measure (arXiv:2504.05520): how much longer the baseline takes to where the arm is at a step."""
    if not len(steps := shared_steps(arm.counted + baseline.counted)):
        return None
    ours, theirs = _smoothed(arm, steps), _smoothed(baseline, steps)
    row = np.searchsorted(steps, (at_step or _SHARE_OF_THE_RUN * steps[-1]) + _ROUNDING) - 1
    if row < 0 or not steps[row]:
        return None
    # From where the arm first got there, or a curve that sags would be behind itself.
    first, found = _first_at(steps, ours, ours[row]) or 0, _first_at(steps, theirs, ours[row])
    return ExtraSteps(int(steps[row]), int(steps[-1] if found is None else found) - first, found is not None)


def _smoothed(arm: Arm, steps: np.ndarray) -> Floats:
    curve = values_at(arm.counted, steps).mean(axis=0)
    for row in range(1, len(curve)):
        curve[row] += _SMOOTHING * (curve[row - 1] - curve[row])
    return curve
