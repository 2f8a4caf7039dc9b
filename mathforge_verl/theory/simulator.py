"""Training with no language model: each question is a Bernoulli policy with one logit (after arXiv:2607.00152)."""

import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.curricula import CURRICULA, Curriculum
from mathforge_verl.curricula.base import Questions
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory.diagnosis import LARGEST_GROUP_SIZE
from mathforge_verl.theory.methods import Method, binary_groups

# A logit cannot start at a solve rate of 0 or 1, and 0 of 128 right does not mean never.
_LEAST_RATE = 0.002

# Resampling trains on what it has found after this many batches.
MOST_DRAWS = 10

_MOST_RESPONSES_A_STEP = 2**22


@dataclass(frozen=True)
class Settings:
    steps: int = 100
    batch: int = 1024
    group_size: int = 8
    learning_rate: float = 1.0
    # The share of each question's update that is spread evenly over the whole pool.
    carry_over: float = 0.3
    curriculum: str = "uniform"
    # Whether the curriculum is told the starting solve rates.
    give_difficulties: bool = True
    # Scales each step's Σ|A| to GRPO's on the same groups, as Adam undoes a common factor on advantages.
    # Without it, the method with the largest advantages simply wins.
    match_steps: bool = True

    def __post_init__(self) -> None:
        rules = {
            "steps and batch must be at least 1": self.steps >= 1 and self.batch >= 1,
            f"the group size must be from 2 to {LARGEST_GROUP_SIZE}": 2 <= self.group_size <= LARGEST_GROUP_SIZE,
            f"a step can have at most {_MOST_RESPONSES_A_STEP:,} responses": (
                self.batch * self.group_size <= _MOST_RESPONSES_A_STEP
            ),
            "the learning rate must be a number from 0": 0 <= self.learning_rate < math.inf,
            "carry-over must be from 0 to 1": 0 <= self.carry_over <= 1,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise MathforgeError(f"In a simulation, {' and '.join(broken)}.")


@dataclass(frozen=True)
class Step:
    """`drawn_rates`, `right` and `mass` cover every group drawn. One that resampling discards has no mass."""

    drawn_rates: Floats
    right: np.ndarray
    mass: Floats
    pool_rates_after: Floats


def starting_rates(solve_rates: Floats) -> Floats:
    return np.clip(solve_rates, _LEAST_RATE, 1 - _LEAST_RATE)


def train(solve_rates: Floats, method: Method, settings: Settings, seed: int) -> Iterator[Step]:
    """Gradient ascent on the logits, with sampled rewards and the registered estimator, weight and curriculum."""
    rates = starting_rates(solve_rates)
    logits = np.log(rates / (1 - rates))
    curriculum, random = _curriculum(solve_rates, settings, seed), np.random.default_rng([seed, 1])
    grpo_mass = Method("grpo").mass_by_outcome(settings.group_size)
    for _ in range(settings.steps):
        questions, right, kept = _roll_out(rates, curriculum, random, method, settings)
        drawn_rates, mass = rates[questions], np.zeros(len(questions))
        if len(kept):
            gradient, mass[kept] = _gradient_and_mass(method, right[kept], drawn_rates[kept], settings.group_size)
            update = settings.learning_rate * gradient
            if settings.match_steps and mass.any():
                update *= grpo_mass[right[kept]].sum() / mass.sum()
            np.add.at(logits, questions[kept], (1 - settings.carry_over) * update)
            logits += settings.carry_over * update.sum() / len(logits)
            rates = (1 + np.tanh(logits / 2)) / 2  # The sigmoid, in a form that cannot overflow.
        curriculum.end_step()
        yield Step(drawn_rates, right, mass, rates)


def _gradient_and_mass(method: Method, right: np.ndarray, rates: Floats, group_size: int) -> tuple[Floats, Floats]:
    """Each group's mean of A · d log π / d logit, where that score is r − p, and its mean |A|."""
    groups = binary_groups(right, group_size)
    advantages = method.advantages(groups)
    return groups.mean(advantages * (groups.rewards - rates[groups.group_of])), groups.mean(abs(advantages))


def _roll_out(
    rates: Floats, curriculum: Curriculum, random: np.random.Generator, method: Method, settings: Settings
) -> tuple[Questions, np.ndarray, np.ndarray]:
    """The questions drawn, their right answers, and the positions of those to train on."""
    questions, right = np.empty(0, np.intp), np.empty(0, np.int64)
    for _ in range(MOST_DRAWS):
        batch = curriculum.next_batch(settings.batch)
        results = random.binomial(settings.group_size, rates[batch])
        curriculum.observe(batch, results, np.full(len(batch), settings.group_size))
        questions, right = np.concatenate([questions, batch]), np.concatenate([right, results])
        kept = np.flatnonzero((not method.resample) | ((right > 0) & (right < settings.group_size)))
        if len(kept) >= settings.batch:
            break
    return questions, right, kept[: settings.batch]


def _curriculum(solve_rates: Floats, settings: Settings, seed: int) -> Curriculum:
    kind = CURRICULA[settings.curriculum]
    offered = {"steps": settings.steps, "responses": settings.group_size}
    options = {name: value for name, value in offered.items() if name in inspect.signature(kind).parameters}
    difficulties = 100 * (1 - solve_rates) if settings.give_difficulties else np.full(len(solve_rates), np.nan)
    return kind(difficulties, seed, **options)
