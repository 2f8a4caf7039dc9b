"""The part that every curriculum which ranks questions shares."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathforge_verl.curricula.base import Curriculum, Questions

Mask = NDArray[np.bool_]


class Selective(Curriculum):
    """Counts visits, and offers `_choose` only questions that this step has not drawn while there are any.

    Resampling would otherwise get the same best questions again and again.
    """

    def __init__(self, difficulties: ArrayLike, seed: int) -> None:
        super().__init__(difficulties, seed)
        self.visits = np.zeros(len(self.difficulties), dtype=np.int64)
        self.random = np.random.default_rng(seed)
        self._available = np.ones(len(self.difficulties), dtype=np.bool_)

    @abstractmethod
    def _choose(self, size: int, available: Mask) -> Questions:
        """`size` of the available questions."""

    def _draw(self, size: int) -> Questions:
        last_ones = np.empty(0, np.intp)
        if np.count_nonzero(self._available) < size:
            last_ones, self._available = np.flatnonzero(self._available), ~self._available
        questions = np.concatenate([last_ones, self._choose(size - len(last_ones), self._available)])
        self._available[questions] = False
        self.visits[questions] += 1
        return self.random.permutation(np.sort(questions))

    def end_step(self) -> None:
        self._available[:] = True

    def state_dict(self) -> dict[str, Any]:
        return {
            "visits": self.visits.tolist(),
            "random": self.random.bit_generator.state,
            "drawn_this_step": np.flatnonzero(~self._available).tolist(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.visits = np.array(state["visits"], dtype=np.int64)
        self.random.bit_generator.state = state["random"]
        self._available[:] = True
        self._available[state.get("drawn_this_step", [])] = False
