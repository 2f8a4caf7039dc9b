"""Intervals, and the words that they allow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

ERROR_RATE = 0.05
SEEDS, QUESTIONS = "seeds", "questions"
HIGHER, LOWER, UNCLEAR, ONE_SEED = "higher", "lower", "no clear difference", "no claim from one seed"


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None
    high: float | None = None
    unit: str | None = None  # what the interval takes as drawn at random
    count: int | None = None  # of that unit


def over_seeds(values: ArrayLike, resolution: float, comparisons: int = 1, least: float = 0) -> Estimate:
    """Student's interval, widened as Bonferroni's so that `comparisons` of them hold together.

    `resolution` is what one response is worth. Seeds often tie on few questions, which must not pass for certainty.
    """
    values = np.asarray(values, np.float64)
    mean, count = float(values.mean()), len(values)
    if count < 2:
        return Estimate(mean)
    spread = max(values.std(ddof=1), resolution)
    margin = float(stdtrit(count - 1, _level(comparisons)) * spread / np.sqrt(count))
    return Estimate(mean, max(mean - margin, least), min(mean + margin, 1), SEEDS, count)


def over_questions(differences: Sequence[np.ndarray], comparisons: int) -> Estimate:
    """For the mean of several benchmarks' means, from one difference a question.

    Each gains a question that went either way, so that agreeing on a few questions is not taken as certain.
    """
    mean = float(np.mean([each.mean() for each in differences]))
    variance = sum(np.append(each, [-1, 1]).var(ddof=1) / len(each) for each in differences)
    margin = float(ndtri(_level(comparisons)) * np.sqrt(variance) / len(differences))
    return Estimate(mean, max(mean - margin, -1), min(mean + margin, 1), QUESTIONS, sum(map(len, differences)))


def _level(comparisons: int) -> float:
    return 1 - ERROR_RATE / 2 / comparisons


def verdict(difference: Estimate) -> str:
    """Two models may differ on every question and their methods not at all, so only seeds decide."""
    if difference.unit != SEEDS or difference.low is None or difference.high is None:
        return ONE_SEED
    return HIGHER if difference.low > 0 else LOWER if difference.high < 0 else UNCLEAR
