"""What `mathforge eval` found for the runs' checkpoints, side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError
from mathforge_verl.pipelines.metrics import interval
from mathforge_verl.reports.accuracy import BASELINE, Result
from mathforge_verl.reports.arms import Arm, pairs_of, shown
from mathforge_verl.reports.records import Run
from mathforge_verl.reports.statistics import QUESTIONS, Estimate, over_questions, over_seeds, verdict
from mathforge_verl.storage import read_state

_CONDITIONS = ("temperature", "top_p", "top_k", "max_tokens", "system", "instruction", "template_options")


@dataclass(frozen=True)
class _Test:
    """Results are set side by side only if all of this agrees."""

    name: str
    conditions: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class _Scores:
    by_benchmark: list[Floats]  # each question's accuracy, in the order of their ids
    resolution: float

    @property
    def mean(self) -> float:
        return float(np.mean([each.mean() for each in self.by_benchmark]))


def benchmark_results(arms: Sequence[Arm], baseline: Arm) -> dict[str, dict[str, Result]]:
    """By benchmark, then by arm."""
    scores: dict[_Test, dict[Run, _Scores]] = {}
    for run in (run for arm in arms for run in arm.runs):
        for test, its in _evaluations(run):
            scores.setdefault(test, {})[run] = its
    pairs = {
        (test, arm): pairs_of(*([run for run in each.runs if run in found] for each in (arm, baseline)))
        for test, found in scores.items()
        for arm in arms
        if arm is not baseline
    }
    comparisons = sum(map(bool, pairs.values()))
    return {
        name: {
            arm.name: _result(runs, found, pairs.get((test, arm)), comparisons)
            for arm in arms
            if (runs := [run for run in arm.runs if run in found])
        }
        for name, (test, found) in zip(_names(list(scores)), scores.items(), strict=True)
    }


def _evaluations(run: Run) -> Iterator[tuple[_Test, _Scores]]:
    """The oldest first, so that a repeat replaces it."""
    for file in sorted(run.folder.path.glob("evals/*/results.json"), key=lambda file: file.stat().st_mtime):
        results = read_state(file)
        try:
            if results["model"].get("run_id") == run.run_id:
                yield from _tests(results, run)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise MathforgeError(f"{file} is not as `mathforge eval` wrote it: {error!r}") from error


def _tests(results: dict[str, Any], run: Run) -> Iterator[tuple[_Test, _Scores]]:
    step, benchmarks = results["model"]["step"], results["benchmarks"]
    when = "" if run.is_finished and step == run.last_step else f" at step {step}"
    conditions = tuple((key, shown(results["settings"].get(key))) for key in _CONDITIONS)
    conditions += (("last_number", shown(results["last_number"])),)
    tests = {name: [name] for name in benchmarks}
    if len(benchmarks) > 1:
        tests[f"average of {len(benchmarks)}"] = sorted(benchmarks)
    for name, members in tests.items():
        its = [benchmarks[member] for member in members]
        questions = [sorted(each["per_question"], key=lambda question: question["id"]) for each in its]
        asked = (
            ("samples", " ".join(str(each["samples"]) for each in its)),
            ("questions", sum(map(len, questions))),
            ("digest", " ".join(each["questions_digest"][:8] for each in its)),
        )
        shares = [np.array([question["accuracy"] for question in each], np.float64) for each in questions]
        resolution = max(1 / each["responses"] for each in its) / len(its)
        yield _Test(name + when, conditions + asked), _Scores(shares, resolution)


def _names(tests: Sequence[_Test]) -> Iterator[str]:
    for test in tests:
        seen = Counter(condition for other in tests if other.name == test.name for condition in other.conditions)
        namesakes = sum(other.name == test.name for other in tests)
        apart = [f"{key}={shown(value)}" for key, value in test.conditions if seen[key, value] < namesakes]
        yield ", ".join([test.name, *apart])


def _result(
    runs: list[Run], found: dict[Run, _Scores], pairs: list[tuple[Run, Run]] | None, comparisons: int
) -> Result:
    first = found[runs[0]]
    accuracy = over_seeds([found[run].mean for run in runs], first.resolution)
    if len(runs) == 1:
        accuracy = Estimate(first.mean, *interval(first.by_benchmark), QUESTIONS, sum(map(len, first.by_benchmark)))
    if not pairs:
        return Result(accuracy, None, BASELINE if pairs is None else "not compared: no seed in common")
    if len(pairs) == 1:
        ours, theirs = (found[run].by_benchmark for run in pairs[0])
        difference = over_questions(list(map(np.subtract, ours, theirs)), comparisons)
    else:
        differences = [found[run].mean - found[other].mean for run, other in pairs]
        difference = over_seeds(differences, first.resolution, comparisons, least=-1)
    return Result(accuracy, difference, verdict(difference))
