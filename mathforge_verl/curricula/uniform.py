"""Every question once an epoch."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import CURRICULA, Curriculum, Questions


@CURRICULA.register("uniform")
class Uniform(Curriculum):
    """Like veRL's loader, it starts a new epoch when too few questions are left for a batch.

    An epoch that starts in the middle of a step leaves that step's questions to the last.
    """

    def __init__(self, difficulties: ArrayLike, seed: int, shuffle: bool = True) -> None:
        super().__init__(difficulties, seed)
        self.shuffle = shuffle
        self._drawn_this_step: set[int] = set()
        self._start_epoch(0, [])

    def _pool(self) -> Questions:
        return np.arange(len(self.difficulties))

    def _start_epoch(self, epoch: int, deferred: list[int]) -> None:
        self.epoch, self.position, self.deferred = epoch, 0, deferred
        self.order = self._pool()
        if self.shuffle:
            np.random.default_rng([self.seed, epoch]).shuffle(self.order)
        if deferred:
            is_deferred = np.isin(self.order, deferred, kind="table")
            self.order = np.concatenate([self.order[~is_deferred], self.order[is_deferred]])

    def _draw(self, size: int) -> Questions:
        if self.position + size > len(self.order):
            self._start_epoch(self.epoch + 1, sorted(self._drawn_this_step))
        self.position += size
        questions = self.order[self.position - size : self.position]
        self._drawn_this_step.update(questions.tolist())
        return questions

    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        """The order does not depend on results."""

    def end_step(self) -> None:
        self._drawn_this_step.clear()

    def state_dict(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "position": self.position,
            "deferred": self.deferred,
            "drawn_this_step": sorted(self._drawn_this_step),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start_epoch(state["epoch"], state.get("deferred", []))
        self.position = state["position"]
        self._drawn_this_step = set(state.get("drawn_this_step", []))
