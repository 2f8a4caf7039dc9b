"""1 for the right last number, a little for any other, and 0 for none."""

import re


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: dict | None = None, format_score: float = 0.1
) -> dict[str, float]:
    numbers = re.findall(r"-?\d+(?:\.\d+)?", solution_str.replace(",", ""))
    is_right = numbers[-1:] == [ground_truth]
    # A function that returns only the score needs grading.accuracy_threshold=1.
    return {"score": 1.0 if is_right else format_score * bool(numbers), "acc": is_right}
