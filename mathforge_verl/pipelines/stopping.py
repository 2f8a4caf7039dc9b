"""When a question has had enough rollouts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]

ROUND = 8


@dataclass(frozen=True)
class StoppingRule:
    """Stops once the solve rate's variance is no more than `most` rollouts leave at p = 0.5.

    The variance is the posterior's under a uniform prior. That of k / n would be zero after one rollout.
    """

    most: int = 128
    fixed: bool = False

    def further(self, right: Counts, rollouts: Counts) -> Counts:
        """How many to draw next for each question. 0 is done."""
        left = self.most - rollouts
        if self.fixed:
            return left
        rate = (right + 1) / (rollouts + 2)
        is_tight = (rollouts > 0) & (rate * (1 - rate) / (rollouts + 3) <= 0.25 / self.most)
        return np.where(is_tight, 0, np.minimum(left, ROUND))
