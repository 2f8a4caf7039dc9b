"""AdaRFT's filtering baseline (Shi et al., arXiv:2504.05520)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import CURRICULA, Questions
from mathforge_verl.curricula.scale import is_failure_percentage, require_known
from mathforge_verl.curricula.uniform import Uniform
from mathforge_verl.errors import MathforgeError

# 100 · (1 − 0.9) is a rounding error away from 10, and so is a difficulty that was stored as float32.
_ON_THE_BOUND = 1e-6


@CURRICULA.register("filtered")
class Filtered(Uniform):
    """Uniform over the questions strictly between two difficulties.

    On the 0 to 100 scale they default to 10 and 90, which drops solve rates of 90% or more and of 10% or less.
    """

    def __init__(
        self,
        difficulties: ArrayLike,
        seed: int,
        harder_than: float | None = None,
        easier_than: float | None = None,
        shuffle: bool = True,
    ) -> None:
        difficulties = np.asarray(difficulties, dtype=np.float64)
        require_known(difficulties, "The filtered curriculum")
        lowest, highest = difficulties.min(), difficulties.max()
        is_percentage = is_failure_percentage(lowest, highest)
        if not is_percentage and harder_than is None and easier_than is None:
            raise MathforgeError(
                f"Difficulties from {lowest:g} to {highest:g} do not look like 100 · (1 − solve rate). "
                "Say which to keep with curriculum.harder_than and curriculum.easier_than."
            )
        low, high = (10, 90) if is_percentage else (-math.inf, math.inf)
        low, high = low if harder_than is None else harder_than, high if easier_than is None else easier_than
        margin = _ON_THE_BOUND * abs(difficulties)
        self.kept = np.flatnonzero((difficulties - margin > low) & (difficulties + margin < high))
        self._what_is_kept = (
            f"The filtered curriculum keeps {len(self.kept):,} of {len(difficulties):,} questions, "
            f"those with a difficulty between {low:g} and {high:g}"
        )
        self._require_kept(1)
        super().__init__(difficulties, seed, shuffle)

    def _require_kept(self, size: int) -> None:
        if len(self.kept) < size:
            raise MathforgeError(
                f"{self._what_is_kept}: too few for a batch. Widen curriculum.harder_than and curriculum.easier_than."
            )

    def _pool(self) -> Questions:
        return self.kept.copy()

    def _draw(self, size: int) -> Questions:
        self._require_kept(size)
        return super()._draw(size)

    def metrics(self) -> dict[str, float]:
        return {"kept_share": len(self.kept) / len(self.difficulties)}
