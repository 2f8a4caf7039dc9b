"""AdaRFT (Shi et al., arXiv:2504.05520)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import CURRICULA, Curriculum, Questions
from mathforge_verl.errors import MathforgeError


@CURRICULA.register("adarft")
class AdaRFT(Curriculum):
    """Trains on the questions nearest a target difficulty T, then sets T ← clip(T + η · tanh(α · (accuracy − β))).

    T starts at `min_difficulty`, and η defaults to half the range.
    """

    def __init__(
        self,
        difficulties: ArrayLike,
        seed: int,
        beta: float = 0.5,
        alpha: float = 2.0,
        eta: float | None = None,
        min_difficulty: float = 0.0,
        max_difficulty: float = 100.0,
    ) -> None:
        super().__init__(difficulties, seed)
        self.beta, self.alpha = beta, alpha
        self.eta = (max_difficulty - min_difficulty) / 2 if eta is None else eta
        self.min_difficulty, self.max_difficulty = min_difficulty, max_difficulty
        self._check()
        self.target = float(min_difficulty)
        self.visits = np.zeros(len(self.difficulties), dtype=np.int64)
        self.random = np.random.default_rng(seed)

    def _check(self) -> None:
        if unknown := np.isnan(self.difficulties).sum():
            raise MathforgeError(
                f"AdaRFT needs a difficulty for every question (extra_info.difficulty), and {unknown:,} of "
                f"{len(self.difficulties):,} have none. Add them, or use curriculum=uniform."
            )
        if not (0 < self.beta < 1 and self.alpha > 0 and self.eta > 0 and self.min_difficulty < self.max_difficulty):
            raise MathforgeError(
                "AdaRFT needs 0 < beta < 1, alpha and eta above 0, and min_difficulty below max_difficulty."
            )
        lowest, highest = self.difficulties.min(), self.difficulties.max()
        if lowest < self.min_difficulty or highest > self.max_difficulty:
            raise MathforgeError(
                f"Difficulties run from {lowest:g} to {highest:g}, outside AdaRFT's range of {self.min_difficulty:g} "
                f"to {self.max_difficulty:g}. Set curriculum.min_difficulty and curriculum.max_difficulty."
            )

    def _draw(self, size: int) -> Questions:
        distance = abs(self.difficulties - self.target)
        furthest = np.partition(distance, size - 1)[size - 1]
        nearer, tied = np.flatnonzero(distance < furthest), np.flatnonzero(distance == furthest)
        # Real pools have thousands of questions at one difficulty: the least visited go first, then chance.
        turn = self.visits[tied] + self.random.random(len(tied))
        wanted = size - len(nearer)
        questions = np.concatenate([nearer, tied[np.argpartition(turn, wanted - 1)[:wanted]]])
        self.visits[questions] += 1
        return self.random.permutation(np.sort(questions))

    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        accuracy = np.sum(right) / np.sum(attempts)
        moved = self.target + self.eta * math.tanh(self.alpha * (accuracy - self.beta))
        self.target = float(np.clip(moved, self.min_difficulty, self.max_difficulty))

    def state_dict(self) -> dict[str, Any]:
        return {"target": self.target, "visits": self.visits.tolist(), "random": self.random.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.target = state["target"]
        self.visits = np.array(state["visits"], dtype=np.int64)
        self.random.bit_generator.state = state["random"]

    def metrics(self) -> dict[str, float]:
        return {"target": self.target}
