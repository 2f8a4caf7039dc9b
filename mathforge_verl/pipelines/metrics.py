"""Accuracy and its relatives, for `eval` and for validation during training. docs/evaluation.md defines them."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

Scores = dict[str, NDArray[np.float64]]  # for each metric, one value a question
Answers = Sequence[str | None]

MEAN_TOKENS = "mean_tokens"

_Z_95 = 1.959963984540054


def accuracy_metrics(
    question_of: Sequence[Hashable], correct: ArrayLike, answers: Answers | None, tokens: ArrayLike, cut_off: ArrayLike
) -> dict[str, float]:
    """Each argument has one entry a response, and each question counts once.

    The keys are `accuracy`, `accuracy_low`, `accuracy_high`, `pass@K`, `majority`, `mean_tokens` and `cut_off_share`.
    """
    summary = summarize([question_scores(question_of, correct, answers, tokens, cut_off)])
    return {key: value for key, value in summary.items() if "accuracy" in key or not key.endswith(("_low", "_high"))}


def question_scores(
    question_of: Sequence[Hashable], correct: ArrayLike, answers: Answers | None, tokens: ArrayLike, cut_off: ArrayLike
) -> Scores:
    """Questions come in the order of their first responses. `majority` needs answers, and `mean_tokens` every count."""
    numbers: dict[Hashable, int] = {}
    owner = np.array([numbers.setdefault(question, len(numbers)) for question in question_of], np.intp)
    is_right, lengths, is_cut_off = (np.asarray(each, np.float64) for each in (correct, tokens, cut_off))
    if not len(owner) or not np.isin(is_right, (0, 1)).all():
        raise ValueError("Metrics need at least one response, and `correct` must be 0 or 1 for each.")
    sizes = np.bincount(owner)
    right = np.bincount(owner, is_right).astype(np.int64)
    scores: Scores = {"accuracy": right / sizes}
    fewest = int(sizes.min())
    for k in sorted({*(2**power for power in range(fewest.bit_length())), fewest}):
        scores[f"pass@{k}"] = np.array([pass_at(k, n, c) for n, c in zip(sizes.tolist(), right.tolist(), strict=True)])
    if answers is not None and all(answer is not None for answer, good in zip(answers, is_right, strict=True) if good):
        scores["majority"] = _majority(owner, is_right, answers, right)
    if np.isfinite(lengths).all():
        scores[MEAN_TOKENS] = np.bincount(owner, lengths) / sizes
    return scores | {"cut_off_share": np.bincount(owner, is_cut_off) / sizes}


def pass_at(k: int, responses: int, right: int) -> float:
    """The chance that k of the responses, drawn without replacement, include a right one (arXiv:2107.03374)."""
    return 1 - comb(responses - right, k) / comb(responses, k)


def _majority(owner: NDArray[np.intp], is_right: NDArray, answers: Answers, right: NDArray) -> NDArray[np.float64]:
    """Right answers vote together, and a response with no answer abstains. A tie counts as a draw among its leaders."""
    wrong_votes: list[Counter[str]] = [Counter() for _ in right]
    for question, good, answer in zip(owner, is_right, answers, strict=True):
        if not good and answer is not None:
            wrong_votes[question][answer] += 1
    rivals = (list(votes.values()) for votes in wrong_votes)
    return np.array(
        [
            1 / (1 + counts.count(votes)) if votes >= max(counts, default=1) else 0.0
            for votes, counts in zip(right, rivals, strict=True)
        ]
    )


def summarize(benchmarks: Sequence[Mapping[str, NDArray[np.float64]]]) -> dict[str, float]:
    """The plain mean over benchmarks of each metric that all have, and for shares `_low` and `_high`."""
    summary = {}
    for name in benchmarks[0]:
        if all(name in scores for scores in benchmarks):
            values = [scores[name] for scores in benchmarks]
            summary[name] = float(np.mean([each.mean() for each in values]))
            if name != MEAN_TOKENS:
                summary[f"{name}_low"], summary[f"{name}_high"] = interval(values)
    return summary


def interval(benchmarks: Sequence[NDArray[np.float64]]) -> tuple[float, float]:
    """A 95% interval for the mean of the benchmarks' means, from one share between 0 and 1 a question.

    As in Agresti and Coull's, about two questions at 0 and two at 1 are added, so that 0 of 30 is not taken as certain.
    """
    added = _Z_95**2 / 2 / len(benchmarks)
    centres, variances = [], []
    for shares in benchmarks:
        values, weights = np.append(shares, [0, 1]), np.append(np.ones(len(shares)), [added, added])
        centres.append(np.average(values, weights=weights))
        variances.append(np.average((values - centres[-1]) ** 2, weights=weights) / weights.sum())
    centre, margin = np.mean(centres), _Z_95 * np.sqrt(np.sum(variances)) / len(benchmarks)
    mean = np.mean([shares.mean() for shares in benchmarks])
    return float(np.clip(centre - margin, 0, mean)), float(np.clip(centre + margin, mean, 1))
