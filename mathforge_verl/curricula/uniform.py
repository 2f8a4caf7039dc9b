"""Every question once an epoch."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import CURRICULA, Curriculum, Questions


@CURRICULA.register("uniform")
class Uniform(Curriculum):
    """Like veRL's loader, it starts a new epoch when too few questions are left for a batch."""

    def __init__(self, difficulties: ArrayLike, seed: int, shuffle: bool = True) -> None:
        super().__init__(difficulties, seed)
        self.shuffle = shuffle
        self._start_epoch(0)

    def _start_epoch(self, epoch: int) -> None:
        self.epoch, self.position = epoch, 0
        self.order = np.arange(len(self.difficulties))
        if self.shuffle:
            np.random.default_rng([self.seed, epoch]).shuffle(self.order)

    def _draw(self, size: int) -> Questions:
        if self.position + size > len(self.order):
            self._start_epoch(self.epoch + 1)
        self.position += size
        return self.order[self.position - size : self.position]

    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        """The order does not depend on results."""

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start_epoch(state["epoch"])
        self.position = state["position"]
