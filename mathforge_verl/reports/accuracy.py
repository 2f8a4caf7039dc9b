"""Each arm's final validation accuracy, and its paired difference from the baseline's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mathforge_verl.reports.arms import Arm, pairs_of, shared_steps
from mathforge_verl.reports.records import ACCURACY, Run
from mathforge_verl.reports.statistics import QUESTIONS, Estimate, over_seeds, verdict

BASELINE = "baseline"


@dataclass(frozen=True)
class Result:
    accuracy: Estimate | None
    difference: Estimate | None
    verdict: str


def final_step(runs: Sequence[Run]) -> int | None:
    """The last that all have validated. For finished runs, only the last step of all is final."""
    steps = shared_steps(runs)
    if not len(steps) or not steps[-1] or all(run.is_finished and run.last_step > steps[-1] for run in runs):
        return None
    return int(steps[-1])


def final_accuracy(arm: Arm) -> Estimate | None:
    runs = arm.counted
    if (step := final_step(runs)) is None:
        return None
    low, high = (runs[0].at(step, f"{ACCURACY}_{end}") for end in ("low", "high"))
    if len(runs) == 1 and math.isfinite(low + high):
        return Estimate(runs[0].at(step), low, high, QUESTIONS, runs[0].question_count)
    return over_seeds([run.at(step) for run in runs], runs[0].resolution)


def final_result(arm: Arm, baseline: Arm, comparisons: int) -> Result:
    accuracy = final_accuracy(arm)
    if accuracy is None:
        return Result(None, None, "no final validation" if arm.is_finished else "not validated yet")
    if arm is baseline:
        return Result(accuracy, None, BASELINE)
    if not (pairs := pairs_of(arm.counted, baseline.counted)):
        return Result(accuracy, None, "not compared: no seed in common")
    if any(run.questions != other.questions for run, other in pairs):
        return Result(accuracy, None, "not compared: other validation questions")

    runs, others = zip(*pairs, strict=True)
    are_finished = all(run.is_finished for run in runs + others)
    # Half a run must not be set against a whole one.
    step, their_step = (final_step(runs), final_step(others)) if are_finished else [final_step(runs + others)] * 2
    if step is None or their_step is None:
        return Result(accuracy, None, "not compared: no validation in common")
    differences = [run.at(step) - other.at(their_step) for run, other in pairs]
    difference = over_seeds(differences, max(run.resolution for run in runs + others), comparisons, least=-1)
    if left_out := arm.left_out + baseline.left_out:  # They may be the ones that collapsed.
        return Result(accuracy, difference, f"no claim: {left_out} unfinished left out")
    return Result(accuracy, difference, verdict(difference) + ("" if are_finished else f" at step {step}, so far"))
