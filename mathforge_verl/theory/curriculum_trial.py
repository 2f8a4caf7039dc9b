"""A simulated model that improves at a fixed pace, whatever it is trained on: a test of what a curriculum draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula import Curriculum


@dataclass(frozen=True)
class Trial:
    valid_share: float
    seen_share: float
    # The mean of p(1 − p) over the questions drawn, which also ranks curricula when one response is never valid.
    reward_variance: float
    most_visits: int


def run_trial(
    curriculum: Curriculum, difficulties: ArrayLike, seed: int, steps: int = 100, batch: int = 256, responses: int = 8
) -> Trial:
    """The solve rate at step s is sigmoid(logit(clip(1 − d/100, 0.002, 0.998)) + e − 0.5 + 0.015 · s), e ~ N(0, 1)."""
    random = np.random.default_rng([seed, 1])
    listed = np.clip(1 - np.asarray(difficulties, dtype=np.float64) / 100, 0.002, 0.998)
    logits = np.log(listed / (1 - listed)) + random.normal(size=len(listed)) - 0.5
    visits, valid, variance = np.zeros(len(listed), dtype=np.int64), [], []
    for step in range(steps):
        questions = curriculum.next_batch(batch)
        rates = 1 / (1 + np.exp(-logits[questions] - 0.015 * step))
        right = random.binomial(responses, rates)
        curriculum.observe(questions, right, np.full(batch, responses))
        curriculum.end_step()
        visits[questions] += 1
        valid.append((right > 0) & (right < responses))
        variance.append(rates * (1 - rates))
    return Trial(float(np.mean(valid)), float(np.mean(visits > 0)), float(np.mean(variance)), int(visits.max()))
