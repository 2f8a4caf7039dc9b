"""A report's tables as text, for the terminal and the page alike."""

from dataclasses import dataclass

from mathforge_verl.reports.accuracy import Result
from mathforge_verl.reports.analysis import ArmSummary, Report
from mathforge_verl.reports.costs import COSTS, ExtraSteps, Reaching
from mathforge_verl.reports.statistics import Estimate

_NOTHING = "–"
_RESULT_HEADS = ["accuracy, %", "difference, points", "verdict"]


@dataclass(frozen=True)
class Table:
    title: str
    heads: list[str]
    rows: list[list[str]]
    caption: str = ""


def main_tables(report: Report) -> list[Table]:
    return [table for table in (_final(report), _costs(report), _benchmarks(report)) if table.rows]


def detail_tables(report: Report) -> list[Table]:
    return [table for table in (_settings(report), _runs(report)) if table.rows]


def _final(report: Report) -> Table:
    rows = [[arm.name, str(arm.step or _NOTHING), *_result(arm.final)] for arm in report.arms]
    caption = _about_intervals(len(rows) - 1)
    return Table("Final validation accuracy", ["arm", "step", *_RESULT_HEADS], rows, caption)


def _benchmarks(report: Report) -> Table:
    rows = [[name, arm, *_result(result)] for name, its in report.benchmarks.items() for arm, result in its.items()]
    comparisons = sum(result.difference is not None for its in report.benchmarks.values() for result in its.values())
    return Table("Benchmarks", ["benchmark", "arm", *_RESULT_HEADS], rows, _about_intervals(comparisons))


def _about_intervals(comparisons: int) -> str:
    several = f", widened so that all {comparisons} hold together" if comparisons > 1 else ""
    differences = f" Differences from the baseline are paired by seed{several}." if comparisons else ""
    return f"95% intervals, over the unit that each names.{differences}"


def _result(result: Result) -> list[str]:
    return [_estimate(result.accuracy), _estimate(result.difference, sign="+"), result.verdict]


def _estimate(estimate: Estimate | None, sign: str = "") -> str:
    if estimate is None:
        return _NOTHING
    value, low, high = (_points(number or 0, sign) for number in (estimate.value, estimate.low, estimate.high))
    if estimate.unit is None:
        return f"{value} (1 seed)"
    return f"{value} [{low}, {high}] ({f'{estimate.count:,} ' if estimate.count else ''}{estimate.unit})"


def _points(share: float, sign: str = "") -> str:
    return f"{round(100 * share, 1) + 0.0:{sign}.1f}"  # Never "-0.0".


def _costs(report: Report) -> Table:
    baseline = report.arms[0]
    rows = [
        [
            arm.name,
            *_cost_cells(arm.reaching, None if arm is baseline else baseline.reaching),
            f"{arm.reaching.runs_reaching} of {arm.counted_runs}{_unfinished(arm)}",
            _extra_steps(arm.extra_steps),
        ]
        for arm in report.arms
        if arm.reaching
    ]
    return Table(
        f"Cost to reach {_points(report.target or 0)}%",
        ["arm", *COSTS, "runs that reach it", "extra steps"],
        rows,
        "At the first validation where the mean over seeds reaches it, with scoring and discarded rollouts, and as a "
        "multiple of the baseline's. Seconds leave out start-up and validation. These figures are no test. "
        "Extra steps: how many more the baseline needs to match what the arm has at that step.",
    )


def _unfinished(arm: ArmSummary) -> str:
    if left_out := len(arm.runs) - arm.counted_runs:
        return f", without {left_out} unfinished"
    return "" if arm.runs[0].is_finished else ", so far"


def _cost_cells(reaching: Reaching, baseline: Reaching | None = None) -> list[str]:
    if not reaching.is_reached:
        return ["not reached", *[_NOTHING] * (len(COSTS) - 1)]
    cells = []
    for cost, value in reaching.costs.items():
        theirs = baseline.costs[cost] if baseline and cost not in baseline.lacks_scoring else None
        bound = "≥ " if cost in reaching.lacks_scoring else ""
        ratio = f" ({bound}{value / theirs:.2f}×)" if theirs and value is not None else ""
        cells.append(_NOTHING if value is None else f"{bound}{_amount(value)}{ratio}")
    return cells


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _extra_steps(extra: ExtraSteps | None) -> str:
    if extra is None:
        return _NOTHING
    return f"{'' if extra.is_reached else 'over '}{extra.steps:+,} at step {extra.at_step:,}"


def _settings(report: Report) -> Table:
    rows = [[key, *values] for key, values in report.settings.items()]
    return Table("Settings that differ", ["setting", *(arm.name for arm in report.arms)], rows)


def _runs(report: Report) -> Table:
    heads = ["run", "arm", "seed", "last step", "accuracy, %", *(f"{cost} to the target" for cost in COSTS)]
    return Table("Runs", heads, [row for arm in report.arms for row in _run_rows(arm)])


def _run_rows(arm: ArmSummary) -> list[list[str]]:
    return [
        [
            run.folder,
            arm.name,
            str(run.seed),
            f"{run.last_step}{'' if run.is_finished else ' (unfinished)'}",
            _NOTHING if run.accuracy is None else _points(run.accuracy),
            *(_cost_cells(run.reaching) if run.reaching else [_NOTHING] * len(COSTS)),
        ]
        for run in arm.runs
    ]
