"""From run folders to everything that a report says."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.reports import curves
from mathforge_verl.reports.accuracy import Result, final_accuracy, final_result, final_step
from mathforge_verl.reports.arms import Arm, choose_baseline, differing_settings, sort_into_arms
from mathforge_verl.reports.benchmarks import benchmark_results
from mathforge_verl.reports.costs import ExtraSteps, Reaching, extra_steps, reaching
from mathforge_verl.reports.records import Run, read_run
from mathforge_verl.reports.scoring import SCORING_COSTS, Scoring
from mathforge_verl.runs import RunFolder
from mathforge_verl.runs.collection import runs_in
from mathforge_verl.runs.settings import any_of, may_change

_sets_the_measure = any_of("grading.*", "reward.custom_reward_function.*", "*.val_kwargs.*")


@dataclass(frozen=True)
class Options:
    baseline: str | None = None  # None is the first run's arm
    target: float | None = None  # None is the baseline's final accuracy
    at_step: int | None = None  # for AdaRFT's measure
    scoring_cost: Sequence[float] | None = None  # rollouts, tokens and seconds, where the data does not record them

    def __post_init__(self) -> None:
        if self.target is not None and not 0 <= self.target <= 1:
            raise MathforgeError(f"--target is an accuracy from 0 to 1, such as 0.4, not {self.target:g}.")
        if self.at_step is not None and self.at_step < 1:
            raise MathforgeError("--at-step must be at least 1.")
        if not all(0 <= cost < math.inf for cost in self.scoring_cost or ()):
            raise MathforgeError("--scoring-cost takes three numbers of at least 0.")


@dataclass(frozen=True)
class RunSummary:
    folder: str
    seed: Any
    is_finished: bool
    last_step: int
    validated_step: int | None
    accuracy: float | None
    scoring: Scoring
    reaching: Reaching | None


@dataclass(frozen=True)
class ArmSummary:
    name: str
    counted_runs: int
    step: int | None
    final: Result
    reaching: Reaching | None
    extra_steps: ExtraSteps | None
    validation: dict[str, curves.Curve]
    training: dict[str, curves.Curve]
    gradient_mass: dict[str, float]
    seconds_by_stage: dict[str, float]
    samples: list[dict[str, Any]]
    runs: list[RunSummary]


@dataclass(frozen=True)
class Report:
    arms: list[ArmSummary]  # the baseline first
    target: float | None
    benchmarks: dict[str, dict[str, Result]]
    settings: dict[str, list[str]]  # those that differ, with each arm's value
    notes: list[str]


def analyse(paths: Sequence[str | Path], options: Options | None = None) -> Report:
    """Each path is a run folder, or a folder of them."""
    options = options or Options()
    folders: dict[Path, RunFolder] = {}
    for folder in (folder for path in paths for folder in runs_in(Path(path))):
        folders.setdefault(folder.path.resolve(), folder)
    read = {folder.path: read_run(folder) for folder in folders.values()}
    if not (runs := [_with_scoring(run, options.scoring_cost) for run in read.values() if run]):
        raise MathforgeError("No run has logged a step yet.")

    arms = sort_into_arms(runs)
    baseline = choose_baseline(arms, options.baseline)
    arms.sort(key=lambda arm: arm is not baseline)
    final = final_accuracy(baseline)
    target = options.target if options.target is not None or final is None else final.value
    return Report(
        [_summary(arm, baseline, len(arms) - 1, target, options.at_step) for arm in arms],
        target,
        benchmark_results(arms, baseline),
        differing_settings([arm.runs[0] for arm in arms]),
        [*_notes(arms), *(f"{path} has logged nothing yet, and is left out." for path in read if not read[path])],
    )


def _with_scoring(run: Run, given: Sequence[float] | None) -> Run:
    if not given:
        return run
    costs = dict(zip(SCORING_COSTS, given, strict=True))
    return replace(run, scoring={name: costs[name] if paid is None else paid for name, paid in run.scoring.items()})


def _summary(arm: Arm, baseline: Arm, comparisons: int, target: float | None, at_step: int | None) -> ArmSummary:
    runs = arm.counted
    # The same accuracy on other questions is another target.
    is_comparable = {run.questions for run in runs} <= {run.questions for run in baseline.runs}
    target = target if is_comparable else None
    return ArmSummary(
        arm.name,
        len(runs),
        final_step(runs),
        final_result(arm, baseline, comparisons),
        None if target is None else reaching(runs, target),
        extra_steps(arm, baseline, at_step) if is_comparable and arm is not baseline else None,
        curves.validation_curves(runs),
        curves.training_curves(runs),
        curves.gradient_mass(runs),
        curves.seconds_by_stage(runs),
        _samples(runs[0]),
        [_run_summary(run, target) for run in arm.runs],
    )


def _run_summary(run: Run, target: float | None) -> RunSummary:
    step = final_step([run])
    accuracy, reached = None if step is None else run.at(step), None if target is None else reaching([run], target)
    return RunSummary(
        str(run.folder.path), run.seed, run.is_finished, run.last_step, step, accuracy, run.scoring, reached
    )


def _samples(run: Run) -> list[dict[str, Any]]:
    """For each question, its first response and its last."""
    by_question: dict[str, list[dict[str, Any]]] = {}
    for row in run.folder.read_samples():
        by_question.setdefault(row["id"], []).append(row)
    return [{"seed": run.seed, "responses": rows[:1] + rows[1:][-1:]} for rows in by_question.values()]


def _notes(arms: Sequence[Arm]) -> Iterator[str]:
    if any(arm.runs[0].is_simulated for arm in arms):
        yield "Simulated arms have no language model. Their accuracy is the mean solve rate of the training pool."
    runs = [run for arm in arms for run in arm.runs]
    if measuring := list(filter(_sets_the_measure, differing_settings(runs))):
        yield f"The runs differ in {', '.join(measuring[:3])}, so their accuracies may not measure the same thing."
    if sharing := sum((run.series("perf/runs_at_once") > 1).any() for run in runs):
        yield f"{sharing} of {len(runs)} runs trained beside others, which may have added to their seconds."
    for arm in arms:
        if speed := [key for key in differing_settings(arm.runs) if may_change(key)]:
            yield f"The runs of {arm.name} differ in {', '.join(speed[:3])}, which may change their seconds."
        for run in arm.runs:
            if not run.is_finished:
                left_out = "" if run in arm.counted else ", and is left out of its arm's figures"
                yield f"{run.folder.path} is unfinished at step {run.last_step}{left_out}."
            if (first := run.steps[0]) > 1 or run.settings.get("trainer.resume_from_path"):
                yield f"{run.folder.path} began from a checkpoint. What was spent before step {first} is not counted."
        if any(None in run.scoring.values() for run in arm.runs):
            yield (
                f"{arm.name} uses difficulties whose cost is not recorded, so its costs are lower bounds. "
                "Give it with --scoring-cost."
            )
