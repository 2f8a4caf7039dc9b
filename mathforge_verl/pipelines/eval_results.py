"""An evaluation's folder: its graded responses, and the results that follow from them."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from mathforge_verl.data.writer import write_records
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Reply
from mathforge_verl.grading import Reason, Verdict
from mathforge_verl.pipelines.metrics import question_scores, summarize
from mathforge_verl.pipelines.solving import grade_replies, same_answer
from mathforge_verl.storage import locked, read_state, replacing, write_state

RESULTS, RESPONSES = "results.json", "responses.jsonl"


@dataclass(frozen=True)
class Response:
    """A line of responses.jsonl, under the names that `mathforge grade` reads."""

    benchmark: str
    id: str
    sample: int
    gold: str
    response: str
    tokens: int | None
    truncated: bool
    thinking_open: bool
    correct: bool = False
    reason: str = ""
    given: str | None = None  # the answer in the response

    def graded(self, verdict: Verdict) -> "Response":
        return replace(self, correct=verdict.correct, reason=verdict.reason.value, given=verdict.answer)


def save_results(folder: Path, facts: dict[str, Any], responses: Sequence[Response]) -> dict[str, Any]:
    """`facts["benchmarks"]` has an entry for each benchmark, which gains its metrics and per-question results."""
    benchmarks, all_scores = {}, []
    for name, about in facts["benchmarks"].items():
        by_question: dict[str, list[Response]] = {}
        for response in responses:
            if response.benchmark == name:
                by_question.setdefault(response.id, []).append(response)
        if not by_question:
            raise MathforgeError(f"There is no response for {name}, so it has no result.")
        ours = [response for group in by_question.values() for response in group]
        scores = question_scores(
            [response.id for response in ours],
            [response.correct for response in ours],
            [
                vote
                for group in by_question.values()
                for vote in votes([r.given for r in group], [r.correct for r in group])
            ],
            [float("nan") if response.tokens is None else response.tokens for response in ours],
            [response.truncated for response in ours],
        )
        reasons = Counter(response.reason for response in ours)
        benchmarks[name] = about | {
            "questions": len(by_question),
            "responses": len(ours),
            "metrics": summarize([scores]),
            "verdicts": {reason.value: reasons[reason.value] for reason in Reason},
            "per_question": list(_per_question(by_question, scores)),
        }
        all_scores.append(scores)
    results = facts | {"benchmarks": benchmarks, "average": summarize(all_scores)}
    try:
        with replacing(folder / RESPONSES) as partial:
            write_records(partial, map(asdict, responses))
        write_state(folder / RESULTS, results)
    except OSError as error:
        raise MathforgeError(f"Cannot write in {folder}: {error.strerror}.") from error
    return results


def _per_question(by_question: Mapping[str, list[Response]], scores: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for row, (name, group) in enumerate(by_question.items()):
        counts = {"id": name, "responses": len(group), "right": sum(response.correct for response in group)}
        yield counts | {metric: float(values[row]) for metric, values in scores.items()}


def votes(answers: Sequence[str | None], correct: Sequence[float]) -> list[str | None]:
    """One spelling for wrong answers of one value. Left apart, they would lose votes to the right one."""
    wrong = [answer for answer, good in zip(answers, correct, strict=True) if not good and answer is not None]
    right, spelling = sum(correct), {}
    if 0 < right <= len(wrong):  # Otherwise the winner is settled.
        values: list[str] = []
        for answer in dict.fromkeys(wrong):
            spelling[answer] = next((value for value in values if same_answer(answer, value)), answer)
            if spelling[answer] == answer:
                values.append(answer)
    return [answer and spelling.get(answer, answer) for answer in answers]


def regrade(folder: Path, last_number: bool, out: Path | None = None) -> dict[str, Any]:
    """Grades saved responses with today's grader. It needs no model. `out` must be a new folder."""
    if not (folder / RESULTS).is_file() or not (folder / RESPONSES).is_file():
        raise MathforgeError(f"{folder} holds no evaluation: it needs {RESULTS} and {RESPONSES}.")
    saved, responses = read_state(folder / RESULTS), _read_responses(folder / RESPONSES)
    counted = {name: len(list(group)) for name, group in groupby(response.benchmark for response in responses)}
    if counted != {name: about["responses"] for name, about in saved["benchmarks"].items()}:
        raise MathforgeError(f"{folder / RESPONSES} does not hold the responses that {RESULTS} counts.")
    if out and any((out / name).exists() for name in (RESULTS, RESPONSES)):
        raise MathforgeError(f"{out} holds an evaluation already. Choose another --out.")
    out = out or folder / ("regraded-last-number" if last_number else "regraded")
    replies = (Reply(each.response, each.tokens, None, each.truncated, each.thinking_open) for each in responses)
    verdicts = grade_replies(zip(replies, (each.gold for each in responses), strict=True), last_number)
    facts = saved | {"last_number": last_number, "regraded_from": saved["evaluation"], "folder": str(out)}
    with locked(out):
        return save_results(out, facts | {"evaluation": None}, list(map(Response.graded, responses, verdicts)))


def _read_responses(file: Path) -> list[Response]:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            return [Response(**json.loads(line)) for line in lines if line.strip()]
    except (ValueError, TypeError) as error:
        raise MathforgeError(f"{file} is not as `mathforge eval` wrote it: {error}") from error
