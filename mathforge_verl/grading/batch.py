"""Grades many samples and counts the verdicts."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mathforge_verl.grading.files import Sample
from mathforge_verl.grading.grader import grade
from mathforge_verl.grading.pool import POOL
from mathforge_verl.grading.verdict import Reason, Verdict


def grade_samples(samples: Sequence[Sample], *, last_number: bool, thinking_open: bool) -> list[Verdict]:
    def grade_one(sample: Sample) -> Verdict:
        return grade(
            sample.response,
            sample.gold,
            last_number=last_number,
            truncated=sample.truncated,
            thinking_open=thinking_open or sample.thinking_open,
        )

    with ThreadPoolExecutor(POOL.size) as threads:
        return list(threads.map(grade_one, samples))


def summarize(samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """Accuracy is over all responses, those with an unusable gold included."""
    reasons = Counter(verdict.reason for verdict in verdicts)
    outcomes = Counter((sample.label, verdict.correct) for sample, verdict in zip(samples, verdicts, strict=True))
    return {
        "responses": len(verdicts),
        "accuracy": reasons[Reason.CORRECT] / len(verdicts),
        "reasons": {reason.value: reasons[reason] for reason in Reason},
        "labelled": sum(sample.label is not None for sample in samples),
        "false_accepts": outcomes[False, True],
        "false_rejects": outcomes[True, False],
    }
