"""Gives each question of a file a difficulty. docs/scoring.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.reader import read_problems
from mathforge_verl.data.tables import fields_of
from mathforge_verl.errors import MathforgeError
from mathforge_verl.pipelines import scorers
from mathforge_verl.pipelines.asking import Asking, open_asker
from mathforge_verl.pipelines.labels import correlations
from mathforge_verl.pipelines.models import ModelChoice
from mathforge_verl.pipelines.outputs import Outputs, with_extra_info
from mathforge_verl.pipelines.questions import limited
from mathforge_verl.pipelines.stopping import StoppingRule
from mathforge_verl.pipelines.templates import load_template
from mathforge_verl.runs import RunFolder
from mathforge_verl.storage import locked


@dataclass(frozen=True)
class ByRollouts:
    model: ModelChoice
    rule: StoppingRule = field(default_factory=StoppingRule)
    last_number: bool = False
    cut_off_is_wrong: bool = False


@dataclass(frozen=True)
class ByJudge:
    model: ModelChoice
    prompt: Path | None = None


@dataclass(frozen=True)
class FromColumn:
    name: str
    kind: str | None = None
    order: Sequence[str] = ()


@dataclass(frozen=True)
class FromRun:
    run: RunFolder
    cut_off_is_wrong: bool = False


Method = ByRollouts | ByJudge | FromColumn | FromRun


def score(
    inputs: Sequence[str],
    out: Path,
    method: Method,
    asking: Asking | None = None,
    *,
    limit: int | None = None,
    drop_unscored: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns the summary, which is also written to OUT.report."""
    outputs = Outputs(out)
    outputs.check(inputs, method.run if isinstance(method, FromRun) else None, overwrite)
    problems = limited(read_problems(inputs, needs_gold=isinstance(method, ByRollouts)), limit)
    scores = _scores(problems, method, outputs.work, asking or Asking())
    is_scored = np.isfinite(scores.difficulties)
    if not is_scored.any():
        raise MathforgeError(f"No question got a difficulty. {' '.join(scores.notes)}")

    known = scores.difficulties[is_scored]
    table = _with_scores(problems.table, scores)
    table = table.filter(is_scored) if drop_unscored else table
    summary = {
        "scored_by": scores.scored_by,
        "questions": len(problems),
        "unscored": len(problems) - len(known),
        "difficulty": {"min": known.min(), "median": np.median(known), "mean": known.mean(), "max": known.max()},
        **scores.facts,
        "correlations": correlations(problems.table, scores.difficulties),
        "written": {str(out): len(table)},
        "notes": [*problems.notes, *scores.notes],
    }
    outputs.write(table, summary)
    return summary


def _scores(problems: Problems, method: Method, work: Path, asking: Asking) -> scorers.Scores:
    if isinstance(method, FromColumn):
        return scorers.from_column(problems, method.name, method.kind, method.order)
    if isinstance(method, FromRun):
        return scorers.from_run(problems, method.run, method.cut_off_is_wrong)
    if isinstance(method, ByRollouts) and not method.model.decoding.temperature:
        raise MathforgeError("At temperature 0 all rollouts of a question are one, which gives no solve rate.")
    template = load_template("rate", ["question"], method.prompt) if isinstance(method, ByJudge) else ""
    with locked(work), open_asker(method.model, work / "replies.jsonl", asking, {"judge's prompt": template}) as asker:
        if isinstance(method, ByJudge):
            scores = scorers.by_judge(problems, asker, template)
        else:
            scores = scorers.by_rollouts(problems, asker, method.rule, method.last_number, method.cut_off_is_wrong)
        record = asker.record()
        return replace(
            scores,
            scored_by=f"{scores.scored_by} {method.model.model}",
            counts=scores.counts | _cost_by_question(scores, record["cost"]),
            facts=scores.facts | record,
            notes=[*scores.notes, *asker.notes],
        )


def _cost_by_question(scores: scorers.Scores, cost: dict[str, Any]) -> dict[str, np.ndarray]:
    """The cost stays with the rows, so that a report can charge it to any run that uses them."""
    replies = scores.counts.get("rollouts", np.ones(len(scores.difficulties)))
    totals = dict(zip(scorers.COSTS, (cost["reply_tokens"], cost["seconds"]), strict=True))
    return {name: total * replies / replies.sum() for name, total in totals.items() if total is not None}


def _with_scores(table: pa.Table, scores: scorers.Scores) -> pa.Table:
    """Counts from an earlier scoring go, and its difficulty is kept beside the new one."""
    unscored = np.isnan(scores.difficulties)
    fields = dict.fromkeys([*scorers.COUNTS, *scorers.COSTS])
    fields |= {name: pa.array(counts) for name, counts in scores.counts.items()}
    fields |= {
        "previous_difficulty": fields_of(table["extra_info"]).get("difficulty"),
        "difficulty": pa.array(scores.difficulties, mask=unscored),
        "scored_by": pa.array([scores.scored_by] * len(table), mask=unscored),
    }
    return with_extra_info(table, fields)
