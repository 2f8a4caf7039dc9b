"""The grader as veRL's custom reward function."""

from collections.abc import Mapping
from typing import Any

from mathforge_verl.grading import Reason, grade


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str | float | None,
    extra_info: Mapping[str, Any] | None = None,
    last_number: bool = False,
    thinking_open: bool = False,
    **kwargs: Any,
) -> dict[str, Any]:
    """Every path gives the same keys, all floats, because veRL averages each key over the batch."""
    extra_info = extra_info or {}
    verdict = grade(
        extra_info.get("decoded_response", solution_str),  # veRL drops thinking tags that are special tokens.
        ground_truth,
        last_number=last_number,
        truncated=bool(extra_info.get("truncated")),
        thinking_open=thinking_open or bool(extra_info.get("thinking_open")),
    )
    flags = {f"grade/{reason}": float(verdict.reason is reason) for reason in Reason if reason is not Reason.CORRECT}
    # Our trainer takes it out again, for the majority vote.
    answer = {"answer": verdict.answer} if "decoded_response" in extra_info else {}
    return {"score": float(verdict.correct), "acc": float(verdict.correct), **flags, **answer}
