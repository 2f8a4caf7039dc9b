"""Question weights: a batch of groups in, one factor for each group's advantages out."""

from collections.abc import Callable

import numpy as np

from mathforge_verl.algorithms.groups import Floats, Groups
from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import Registry

QUESTION_WEIGHTS: Registry[Callable[..., Floats]] = Registry("question weight")


@QUESTION_WEIGHTS.register("equal")
def equal(groups: Groups) -> Floats:
    return np.ones(len(groups))


@QUESTION_WEIGHTS.register("dqw")
def dqw(groups: Groups, temperature: float = 2.0) -> Floats:
    """λ = B_v · softmax(−accuracy / T) over the B_v valid groups, and 0 for the rest (Dai et al., arXiv:2601.20614)."""
    if not temperature > 0:
        raise MathforgeError(f"The DQW temperature must be above 0, not {temperature}.")
    weights = np.zeros(len(groups))
    if groups.valid.any():
        accuracy = groups.accuracy[groups.valid]
        # A group that only reward shaping made valid has no right answer to learn from: it gets the least weight.
        accuracy = np.where(accuracy == 0, 1.0, accuracy)
        unnormalised = np.exp((accuracy.min() - accuracy) / temperature)
        weights[groups.valid] = unnormalised / unnormalised.mean()
    return weights


@QUESTION_WEIGHTS.register("gpg_alpha")
def gpg_alpha(groups: Groups) -> Floats:
    """α = groups / valid groups, for every group (GPG). veRL's own α is responses / non-zero rewards."""
    return np.full(len(groups), len(groups) / max(1, groups.valid.sum()))
