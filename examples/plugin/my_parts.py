"""An estimator, a question weight and a curriculum of one's own. From the repository's root:

mathforge train recipe=demo --config-dir examples/plugin plugins=[examples/plugin/my_parts.py] \
    method=my_method curriculum=easiest_first
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.algorithms import ESTIMATORS, QUESTION_WEIGHTS, Groups
from mathforge_verl.curricula import CURRICULA, Curriculum


@ESTIMATORS.register("sign")
def sign(groups: Groups) -> np.ndarray:
    """One value a response: +1 above its group's mean reward, and -1 below."""
    return np.sign(groups.centred)


@QUESTION_WEIGHTS.register("unsolved_share")
def unsolved_share(groups: Groups, least: float) -> np.ndarray:
    """One value a group. Options come from the method's file."""
    return np.maximum(least, 1 - groups.accuracy)


@CURRICULA.register("easiest_first")
class EasiestFirst(Curriculum):
    """Goes through the questions by difficulty, and then again."""

    def __init__(self, difficulties: ArrayLike, seed: int) -> None:
        super().__init__(difficulties, seed)
        self.order = np.argsort(self.difficulties, kind="stable")
        self.drawn = 0

    def _draw(self, size: int) -> np.ndarray:
        self.drawn += size
        return self.order.take(range(self.drawn - size, self.drawn), mode="wrap")

    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        """The order does not depend on results."""

    def state_dict(self) -> dict[str, Any]:
        return {"drawn": self.drawn}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.drawn = state["drawn"]

    def metrics(self) -> dict[str, float]:
        return {"drawn": self.drawn}
