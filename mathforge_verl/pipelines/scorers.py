"""The ways to find a difficulty for each question."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mathforge_verl.data.findings import quoted
from mathforge_verl.data.problems import Problems
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Reply
from mathforge_verl.grading import Reason
from mathforge_verl.pipelines.asking import Asker
from mathforge_verl.pipelines.labels import Floats, read_labels
from mathforge_verl.pipelines.metrics import interval
from mathforge_verl.pipelines.questions import Question, drawn_rows, golds_of, says_how_to_answer
from mathforge_verl.pipelines.run_history import recent_results
from mathforge_verl.pipelines.solving import Task, attempts
from mathforge_verl.pipelines.stopping import ROUND, Counts, StoppingRule
from mathforge_verl.pipelines.templates import fill, labelled_line
from mathforge_verl.runs import RunFolder

COUNTS = ("rollouts", "rollouts_right", "rollouts_cut_off")
COSTS = ("scoring_tokens", "scoring_seconds")

MOST_CUT_OFF_SHARE = 0.1
_MOST_CUT_OFF_SHARE_OF_A_QUESTION = 0.5
_PILOT_QUESTIONS = 64
_LOWEST_RATING, _HIGHEST_RATING, _END_OF_SCALE = 1, 5, 10
_RATING = re.compile(r"(?:\\boxed|[\s$\\({])*(\d+(?:\.\d+)?)[\s$\\)}]*(?:(?:/|out of) *10)?\s*(?:\(.*)?")


@dataclass(frozen=True)
class Scores:
    difficulties: Floats  # NaN where there is none
    scored_by: str
    counts: dict[str, np.ndarray] = field(default_factory=dict)  # under the names in COUNTS and COSTS
    facts: dict[str, Any] = field(default_factory=dict)  # for the report
    notes: Sequence[str] = ()


def by_rollouts(
    problems: Problems, asker: Asker, rule: StoppingRule, last_number: bool, cut_off_is_wrong: bool
) -> Scores:
    prompts = map(asker.generator.dress, problems.prompts)
    tasks = list(map(Task, problems.ids, prompts, golds_of(problems)))
    drawn, rollouts, right, cut_off = np.zeros((4, len(tasks)), np.int64)
    reasons: Counter[Reason] = Counter()
    truncated = 0

    def draw(stage: str, counts: Counts) -> None:
        nonlocal truncated
        draws = [(row, int(drawn[row]) + n) for row in np.flatnonzero(counts).tolist() for n in range(counts[row])]
        drawn[:] += counts
        for attempt in attempts(asker, stage, tasks, draws, last_number):
            rollouts[attempt.task] += 1
            right[attempt.task] += attempt.verdict.correct
            cut_off[attempt.task] += attempt.reply.truncated and not attempt.verdict.correct
            reasons[attempt.verdict.reason] += 1
            truncated += attempt.reply.truncated

    def cut_off_shares() -> Floats:
        return cut_off[rollouts > 0] / rollouts[rollouts > 0]

    # A few questions go first, so that a token limit that is too low is refused before the pass is paid for.
    pilot = np.isin(np.arange(len(tasks)), drawn_rows(problems.ids, _PILOT_QUESTIONS))
    draw("First rollouts", pilot * min(ROUND, rule.most))
    is_open, number = np.ones(len(tasks), bool), 0
    while (counts := rule.further(right, rollouts) * is_open).any():
        if not cut_off_is_wrong and rollouts.any() and interval([cut_off_shares()])[0] > MOST_CUT_OFF_SHARE:
            raise _too_many_cut_off(cut_off_shares())
        before, number = rollouts.copy(), number + 1
        draw(f"Round {number}, {np.count_nonzero(counts):,} questions", counts)
        is_open &= rollouts > before  # A question whose requests all fail would be asked for ever.
    is_scored = rule.further(right, rollouts) == 0
    if not is_scored.any():
        raise MathforgeError(f"No question has enough rollouts. {' '.join(asker.notes)}")

    notes = []
    if not cut_off_is_wrong:
        if cut_off_shares().mean() > MOST_CUT_OFF_SHARE:
            raise _too_many_cut_off(cut_off_shares())
        if (mostly := cut_off > _MOST_CUT_OFF_SHARE_OF_A_QUESTION * rollouts).any():
            is_scored &= ~mostly
            notes.append(
                f"{mostly.sum():,} question(s) get no difficulty, as most of their rollouts were cut off. "
                "--cut-off-is-wrong scores them too."
            )
    total = int(rollouts.sum())
    if not any(says_how_to_answer(task.prompt) for task in tasks):
        notes.append("No prompt says how to mark the answer. `mathforge prepare` or --instruction adds that.")
    facts = {
        "rollouts": total,
        "rollouts_if_fixed": rule.most * len(tasks),
        "cut_off_share": truncated / total,
        "verdicts": {reason.value: reasons[reason] for reason in Reason},
        "last_number": last_number,
    }
    difficulties = np.where(is_scored, _failure_percentages(right, rollouts), np.nan)
    columns = dict(zip(COUNTS, (rollouts, right, cut_off), strict=True))
    return Scores(difficulties, "rollouts", columns, facts, notes)


def _too_many_cut_off(shares: Floats) -> MathforgeError:
    return MathforgeError(
        f"{shares.mean():.1%} of a question's rollouts are cut off with no right answer, on average over "
        f"{len(shares):,} questions. Above {MOST_CUT_OFF_SHARE:.0%}, that measures length rather than difficulty. "
        "Raise --max-tokens, or, if training has the same limit, give --cut-off-is-wrong: the replies are saved."
    )


def _failure_percentages(right: Counts, rollouts: Counts) -> Floats:
    return np.where(rollouts > 0, 100 * (rollouts - right) / np.maximum(rollouts, 1), np.nan)


def by_judge(problems: Problems, asker: Asker, template: str) -> Scores:
    prompts = [fill(template, question=Question.of(prompt).text) for prompt in problems.prompts]
    ratings, replied, truncated = [], 0, 0
    for reply in asker.ask("Ratings", list(zip(problems.ids, prompts, strict=True))):
        ratings.append(read_rating(reply) if reply else np.nan)
        replied += reply is not None
        truncated += bool(reply and reply.truncated)
    unread = replied - int(np.isfinite(ratings).sum())
    notes = [f"{unread:,} replies end in no `Rating:` from 1 to 10; {truncated:,} were cut off."] if unread else []
    return Scores(np.array(ratings), "judge", facts={"cut_off_share": truncated / max(replied, 1)}, notes=notes)


def read_rating(reply: Reply) -> float:
    """In half points from 1 to 5, as AdaRFT clips them. NaN for a range, or a number off the scale."""
    found = _RATING.fullmatch(labelled_line(reply, "Rating") or "")
    if not found or not 0 <= float(found[1]) <= _END_OF_SCALE:
        return np.nan
    return float(np.clip(round(2 * float(found[1])) / 2, _LOWEST_RATING, _HIGHEST_RATING))


def from_column(problems: Problems, column: str, kind: str | None, order: Sequence[str]) -> Scores:
    difficulties, reading = read_labels(problems.table, column, kind, order)
    return Scores(difficulties, f"column {column}", notes=[f"{quoted(column)} is read {reading}."])


def from_run(problems: Problems, run: RunFolder, cut_off_is_wrong: bool) -> Scores:
    history = recent_results(run, problems)
    shares = [row["train/cut_off_share"] for row in run.read_metrics() if "train/cut_off_share" in row]
    cut_off_share = float(np.mean(shares)) if shares else None
    if cut_off_share and cut_off_share > MOST_CUT_OFF_SHARE and not cut_off_is_wrong:
        raise MathforgeError(
            f"{cut_off_share:.1%} of the run's responses were cut off, so its results partly measure length. "
            "To take them as difficulty anyway, give --cut-off-is-wrong."
        )
    facts = {"run_id": run.checkpoints.run_id, "cut_off_share": cut_off_share}
    counts = dict(zip(COUNTS, (history.responses, history.right), strict=False))
    difficulties = _failure_percentages(history.right, history.responses)
    return Scores(difficulties, f"run {run.path}", counts, facts, history.notes)
