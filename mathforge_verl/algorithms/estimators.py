"""Advantage estimators: a batch of groups in, one advantage a response out."""

from collections.abc import Callable

import numpy as np

from mathforge_verl.algorithms.groups import Floats, Groups
from mathforge_verl.registry import Registry

Estimator = Callable[[Groups], Floats]

ESTIMATORS: Registry[Estimator] = Registry("advantage estimator")


@ESTIMATORS.register("dgae")
def dgae(groups: Groups) -> Floats:
    """A = (r − mean) / mean|r − mean|, and exactly 0 in a silent group (Dai et al., arXiv:2601.20614).

    Every valid group has Σ|A| = G, so a hard question moves the policy as much as a middling one.
    """
    centred = groups.rewards - groups.mean(groups.rewards)[groups.group_of]
    deviation = groups.mean(abs(centred))[groups.group_of]
    return np.divide(centred, deviation, out=np.zeros_like(centred), where=groups.valid[groups.group_of])
