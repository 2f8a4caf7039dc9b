"""Advantage estimators: a batch of groups in, one advantage a response out."""

from collections.abc import Callable

import numpy as np

from mathforge_verl.algorithms.groups import Floats, Groups
from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import Registry

Estimator = Callable[[Groups], Floats]

ESTIMATORS: Registry[Estimator] = Registry("advantage estimator")

_VERL_STD_EPSILON = 1e-6


@ESTIMATORS.register("dgae")
def dgae(groups: Groups) -> Floats:
    """A = (r − mean) / mean|r − mean|, and exactly 0 in a silent group (Dai et al., arXiv:2601.20614).

    Every valid group has Σ|A| = G, so a hard question moves the policy as much as a middling one.
    """
    return _centred_over(groups, groups.mean(abs(groups.centred)))


@ESTIMATORS.register("dr_grpo")
def dr_grpo(groups: Groups) -> Floats:
    """A = r − mean. Without GRPO's division by the std, a question counts in proportion to p(1 − p)."""
    return groups.centred.copy()


@ESTIMATORS.register("grpo")
def grpo(groups: Groups) -> Floats:
    """A = (r − mean) / (sample std + 1e-6), as in veRL, where a lone response has mean 0 and std 1."""
    return np.where(groups.sizes[groups.group_of] == 1, groups.rewards / (1 + _VERL_STD_EPSILON), _standardised(groups))


@ESTIMATORS.register("rloo")
def rloo(groups: Groups) -> Floats:
    """A = r − the mean of the group's other responses, as in veRL, where a lone response keeps its reward."""
    sizes = groups.sizes[groups.group_of]
    return np.divide(groups.centred * sizes, sizes - 1, out=groups.rewards.copy(), where=sizes > 1)


@ESTIMATORS.register("maxrl")
def maxrl(groups: Groups) -> Floats:
    """A = (r − mean) / mean (arXiv:2602.02710): the gradient of log p rather than of p, so rewards must be ≥ 0."""
    if (groups.rewards < 0).any():
        raise MathforgeError(
            f"maxrl divides by the mean reward, so rewards must be 0 or more; this batch has {groups.rewards.min():g}."
        )
    return _centred_over(groups, groups.mean(groups.rewards))


@ESTIMATORS.register("grpo_ad")
def grpo_ad(groups: Groups) -> Floats:
    """GRPO's A times w(p) where A > 0, else w(1 − p), for accuracy p (Zhang and Zuo 2025).

    w(x) = 0.4 + 1.1 / (1 + e^(10(x − 0.75))) favours a right answer to a hard question and a slip on an easy one.
    """
    advantages, accuracy = _standardised(groups), groups.accuracy[groups.group_of]
    usual = np.where(advantages > 0, accuracy, 1 - accuracy)
    return advantages * (0.4 + 1.1 / (1 + np.exp(10 * (usual - 0.75))))


def _standardised(groups: Groups) -> Floats:
    variance = groups.mean(groups.centred**2) * groups.sizes / np.maximum(1, groups.sizes - 1)
    return _centred_over(groups, np.sqrt(variance) + _VERL_STD_EPSILON)


def _centred_over(groups: Groups, scale: Floats) -> Floats:
    return groups.centred / np.where(groups.valid, scale, 1.0)[groups.group_of]
