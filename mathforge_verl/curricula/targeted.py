"""The part that AdaRFT and its fixed-schedule baseline share."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import Questions
from mathforge_verl.curricula.scale import require_known
from mathforge_verl.curricula.selective import Mask, Selective
from mathforge_verl.errors import MathforgeError

# A pool that covers this much of 0 to 100 is on the paper's scale, even if it lacks a question at either end.
_MOST_OF_THE_PAPERS_RANGE = 75


class Targeted(Selective):
    """Draws the questions nearest `target`, which starts at `min_difficulty`. An unset range fits the pool."""

    def __init__(
        self, difficulties: ArrayLike, seed: int, min_difficulty: float | None, max_difficulty: float | None
    ) -> None:
        super().__init__(difficulties, seed)
        name = type(self).__name__
        require_known(self.difficulties, name)
        lowest, highest = float(self.difficulties.min()), float(self.difficulties.max())
        on_papers_scale = lowest >= 0 and lowest + _MOST_OF_THE_PAPERS_RANGE <= highest <= 100
        start, end = (0.0, 100.0) if on_papers_scale else (lowest, highest)
        self.min_difficulty = start if min_difficulty is None else float(min_difficulty)
        self.max_difficulty = end if max_difficulty is None else float(max_difficulty)
        if not -math.inf < self.min_difficulty <= lowest <= highest <= self.max_difficulty < math.inf:
            raise MathforgeError(
                f"Difficulties run from {lowest:g} to {highest:g}, outside {name}'s range of {self.min_difficulty:g} "
                f"to {self.max_difficulty:g}. Leave curriculum.min_difficulty and curriculum.max_difficulty unset."
            )
        self.target = self.min_difficulty

    def _choose(self, size: int, available: Mask) -> Questions:
        distance = self.difficulties - self.target
        np.abs(distance, out=distance)
        distance[~available] = np.inf
        furthest = np.partition(distance, size - 1)[size - 1]
        nearer, tied = np.flatnonzero(distance < furthest), np.flatnonzero(distance == furthest)
        # Real pools have thousands of questions at one difficulty: the least visited go first, then chance.
        turn = self.visits[tied] + self.random.random(len(tied))
        wanted = size - len(nearer)
        return np.concatenate([nearer, tied[np.argpartition(turn, wanted - 1)[:wanted]]])

    def metrics(self) -> dict[str, float]:
        return {"target": self.target}
