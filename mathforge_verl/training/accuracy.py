"""Whether a response is right, from what any reward function returns."""

import math
from collections.abc import Mapping
from typing import Any

from mathforge_verl.errors import MathforgeError


def accuracy_of(result: Any, threshold: float | None) -> float:
    """`result` is a number or a dict. A reward of ±1 read as accuracy would make AdaRFT aim at 75%."""
    fields = result if isinstance(result, Mapping) else {"score": result, "acc": result}
    score = fields.get("score")
    try:
        is_finite = math.isfinite(score)  # type: ignore[arg-type]
    except TypeError:
        is_finite = False
    if not is_finite:
        raise MathforgeError(f"The reward function gave {result!r}. Its score must be a finite number.")
    if threshold is not None:
        return float(score >= threshold)  # type: ignore[operator]
    if fields.get("acc") not in (0, 1):
        raise MathforgeError(
            f"The reward function gave {result!r}, which does not say whether the answer is right. Have it return "
            "{'score': reward, 'acc': 0 or 1}, or set grading.accuracy_threshold to the least score of a right answer."
        )
    return float(fields["acc"])
