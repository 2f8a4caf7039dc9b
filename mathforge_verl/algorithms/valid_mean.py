"""DGPO's mean over valid groups, as a factor on advantages."""

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.algorithms.groups import Floats, Groups


def valid_mean_scale(groups: Groups, counts: ArrayLike) -> Floats:
    """The factor for each group that turns a loss averaged over the whole batch into one over its valid groups.

    `counts` is what each response adds to the loss's denominator: its tokens for a token mean, 1 for a sequence mean.
    """
    counts = np.asarray(counts, dtype=np.float64)
    in_valid_groups = counts[groups.valid[groups.group_of]].sum()
    return groups.valid * (counts.sum() / in_valid_groups if in_valid_groups else 0.0)
