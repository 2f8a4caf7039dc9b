"""A Beta belief about each question's solve rate, learned from training rollouts."""

from typing import Any

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.curricula.base import Questions

_MOST_STRATA = 16

# A stratum's prior starts uniform, with the weight of this many questions, and returns there when left alone.
_UNIFORM_PRIOR_QUESTIONS = 2.0
_PRIOR_MEMORY = 0.95

# Beyond this many attempts a prior would drown a question's own results.
_STRONGEST_PRIOR = 8.0

# The arrays that a state holds, and their values for an unseen question.
_PER_QUESTION = {"right": 0, "wrong": 0, "fading_visits": 0, "last_step": -1, "failed_last": False}


class Beliefs:
    """A question's belief is its stratum's prior plus its own fading counts of right and wrong answers.

    A stratum is the questions of similar difficulty, or all those with none. Its prior is fitted to its questions'
    first results, so only the order of difficulties matters: any scale will do, and a wrong one misleads nothing.
    """

    def __init__(self, difficulties: Floats, response_memory: float, step_memory: float) -> None:
        self.response_memory, self.step_memory = response_memory, step_memory
        self.stratum = _strata(difficulties)
        self.step = 0
        self.right, self.wrong = np.zeros(len(difficulties)), np.zeros(len(difficulties))
        self.fading_visits = np.zeros(len(difficulties))
        self.last_step = np.full(len(difficulties), -1)
        self.failed_last = np.zeros(len(difficulties), dtype=np.bool_)
        # For each stratum: questions, Σp, questions with two or more attempts, and Σp(1 − p) over those.
        self.moments = np.zeros((4, _MOST_STRATA + 1))

    def observe(self, questions: Questions, right: Floats, attempts: Floats) -> None:
        is_first = self.last_step[questions] < 0
        variance = right * (attempts - right) / np.maximum(1, attempts * (attempts - 1))
        terms = np.array([np.ones(len(questions)), right / attempts, attempts > 1, variance])
        for moment, values in zip(self.moments, terms, strict=True):
            moment += np.bincount(self.stratum[questions], is_first * values, len(moment))
        self.fading_visits[questions] = self.recent_visits(questions) + 1
        # Training on a question changes its solve rate, so new results soon displace old ones.
        kept = self.response_memory**attempts * self._fading(questions)
        self.right[questions] = kept * self.right[questions] + right
        self.wrong[questions] = kept * self.wrong[questions] + attempts - right
        self.last_step[questions] = self.step
        self.failed_last[questions] = right == 0

    def end_step(self) -> None:
        self.step += 1
        self.moments *= _PRIOR_MEMORY

    def valid_chance(self, questions: Questions, responses: int) -> Floats:
        """The chance that `responses` attempts are neither all right nor all wrong."""
        (prior_right, prior_wrong), fading = self._priors(), self._fading(questions)
        right = prior_right[self.stratum[questions]] + fading * self.right[questions]
        wrong = prior_wrong[self.stratum[questions]] + fading * self.wrong[questions]
        all_right, all_wrong, total = np.ones(len(questions)), np.ones(len(questions)), right + wrong
        for drawn in range(responses):
            share = 1 / (total + drawn)
            all_right *= (right + drawn) * share
            all_wrong *= (wrong + drawn) * share
        return 1 - all_right - all_wrong

    def recent_visits(self, questions: Questions) -> Floats:
        return self._fading(questions) * self.fading_visits[questions]

    def _fading(self, questions: Questions) -> Floats:
        return self.step_memory ** (self.step - self.last_step[questions])

    def _priors(self) -> tuple[Floats, Floats]:
        """By moments: a Beta with mean m and strength s has E[p(1 − p)] = m(1 − m) · s / (s + 1)."""
        count, rates, pairs, variances = self.moments
        mean = (rates + _UNIFORM_PRIOR_QUESTIONS / 2) / (count + _UNIFORM_PRIOR_QUESTIONS)
        # Single attempts say nothing of the strength, which then stays the uniform prior's 2.
        ratio = (variances / (mean * (1 - mean)) + _UNIFORM_PRIOR_QUESTIONS * 2 / 3) / (
            pairs + _UNIFORM_PRIOR_QUESTIONS
        )
        strength = ratio / np.maximum(1 - ratio, ratio / _STRONGEST_PRIOR)
        return mean * strength, (1 - mean) * strength

    def state_dict(self) -> dict[str, Any]:
        seen = np.flatnonzero(self.last_step >= 0)
        per_question = {name: getattr(self, name)[seen].tolist() for name in _PER_QUESTION}
        return {"step": self.step, "moments": self.moments.tolist(), "seen": seen.tolist(), **per_question}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.moments = state["step"], np.array(state["moments"])
        for name, unseen in _PER_QUESTION.items():
            getattr(self, name)[:] = unseen
            getattr(self, name)[state["seen"]] = state[name]


def _strata(difficulties: Floats) -> Questions:
    """Equal shares of the distinct difficulties, not of the questions: a quarter of a real pool can have one value."""
    known = np.isfinite(difficulties)
    distinct, rank = np.unique(difficulties[known], return_inverse=True)
    strata = np.full(len(difficulties), _MOST_STRATA)
    strata[known] = rank * _MOST_STRATA // max(1, len(distinct))
    return strata
