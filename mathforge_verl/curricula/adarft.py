"""AdaRFT (Shi et al., arXiv:2504.05520)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import CURRICULA
from mathforge_verl.curricula.targeted import Targeted
from mathforge_verl.errors import MathforgeError


@CURRICULA.register("adarft")
class AdaRFT(Targeted):
    """Trains on the questions nearest a target difficulty T, then sets T ← clip(T + η · tanh(α · (accuracy − β))).

    T starts at `min_difficulty` and moves once a step. η defaults to half the range.
    """

    def __init__(
        self,
        difficulties: ArrayLike,
        seed: int,
        beta: float = 0.5,
        alpha: float = 2.0,
        eta: float | None = None,
        min_difficulty: float | None = None,
        max_difficulty: float | None = None,
    ) -> None:
        super().__init__(difficulties, seed, min_difficulty, max_difficulty)
        if not (0 < beta < 1 and 0 < alpha < math.inf and (eta is None or 0 < eta < math.inf)):
            raise MathforgeError("AdaRFT needs 0 < beta < 1, and alpha and eta above 0.")
        self.beta, self.alpha = beta, alpha
        self.eta = (self.max_difficulty - self.min_difficulty) / 2 if eta is None else eta
        self._right = self._attempts = 0.0

    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        self._right += float(np.sum(right))
        self._attempts += float(np.sum(attempts))

    def end_step(self) -> None:
        super().end_step()
        if self._attempts:
            moved = self.target + self.eta * math.tanh(self.alpha * (self._right / self._attempts - self.beta))
            self.target = float(np.clip(moved, self.min_difficulty, self.max_difficulty))
        self._right = self._attempts = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "target": self.target, "results_this_step": [self._right, self._attempts]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.target = state["target"]
        self._right, self._attempts = state.get("results_this_step", (0.0, 0.0))
