"""A report as CSV: one number a row."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from mathforge_verl.data.findings import printable
from mathforge_verl.reports.accuracy import Result
from mathforge_verl.reports.analysis import Report
from mathforge_verl.reports.costs import Reaching

COLUMNS = ("arm", "run", "seed", "benchmark", "measure", "value", "low", "high", "unit", "count", "note")

Row = dict[str, Any]


def as_csv(report: Report) -> str:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join(COLUMNS) + "\n")
    writer.writerows({column: _inert(value) for column, value in row.items()} for row in _rows(report))
    return text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(value)


def _rows(report: Report) -> Iterator[Row]:
    if report.target is not None:
        yield {"measure": "target", "value": report.target}
    for arm in report.arms:
        rows = [*_result(arm.final), *_costs(arm.reaching)]
        if extra := arm.extra_steps:
            note = f"at step {extra.at_step}{'' if extra.is_reached else '; lower bound'}"
            rows.append({"measure": "extra_steps", "value": extra.steps, "note": note})
        for run in arm.runs:
            note = "" if run.is_finished else "unfinished"
            its = [{"measure": "accuracy", "value": run.accuracy, "note": note}, *_costs(run.reaching)]
            rows += [{"run": run.folder, "seed": run.seed, **row} for row in its]
        for benchmark, results in report.benchmarks.items():
            if arm.name in results:
                rows += [{"benchmark": benchmark, **row} for row in _result(results[arm.name])]
        yield from ({"arm": arm.name, **row} for row in rows)


def _result(result: Result) -> Iterator[Row]:
    accuracy = asdict(result.accuracy) if result.accuracy else {}
    yield {"measure": "accuracy", **accuracy, "note": "" if result.difference else result.verdict}
    if result.difference:
        yield {"measure": "difference", **asdict(result.difference), "note": result.verdict}


def _costs(reaching: Reaching | None) -> Iterator[Row]:
    if reaching:
        for cost, value in reaching.costs.items():
            note = "not reached" if not reaching.is_reached else "lower bound" * (cost in reaching.lacks_scoring)
            yield {"measure": f"{cost}_to_target", "value": value, "note": note}
