"""What every curriculum provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import Registry

Questions = NDArray[np.intp]


class Curriculum(ABC):
    """Questions are positions in `difficulties`, which is NaN where unknown. All randomness comes from `seed`."""

    def __init__(self, difficulties: ArrayLike, seed: int) -> None:
        self.difficulties = np.asarray(difficulties, dtype=np.float64)
        self.seed = seed

    def next_batch(self, size: int) -> Questions:
        """`size` different questions."""
        if not 0 < size <= len(self.difficulties):
            raise MathforgeError(f"Cannot draw a batch of {size} from {len(self.difficulties)} questions.")
        return self._draw(size)

    @abstractmethod
    def _draw(self, size: int) -> Questions: ...

    @abstractmethod
    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        """Takes a batch's results: how many of its attempts at each question were right."""

    def end_step(self) -> None:  # noqa: B027
        """Called once a training step. Resampling draws and observes several batches in one step."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Everything that later batches depend on, as JSON values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def metrics(self) -> dict[str, float]:
        return {}


CURRICULA: Registry[type[Curriculum]] = Registry("curriculum")
