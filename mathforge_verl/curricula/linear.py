"""AdaRFT's fixed-schedule baseline (Shi et al., arXiv:2504.05520)."""

from typing import Any

from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import CURRICULA
from mathforge_verl.curricula.targeted import Targeted
from mathforge_verl.errors import MathforgeError


@CURRICULA.register("linear")
class Linear(Targeted):
    """The target rises evenly from `min_difficulty` at the first step to `max_difficulty` at step `steps`."""

    def __init__(
        self,
        difficulties: ArrayLike,
        seed: int,
        steps: int | None = None,
        min_difficulty: float | None = None,
        max_difficulty: float | None = None,
    ) -> None:
        super().__init__(difficulties, seed, min_difficulty, max_difficulty)
        if steps is None or not steps >= 1:
            raise MathforgeError(f"The linear curriculum needs steps, the length of its schedule, not {steps}.")
        self.steps = steps
        self._move_to(0)

    def _move_to(self, steps_done: int) -> None:
        self.steps_done = steps_done
        progress = min(1.0, steps_done / max(1, self.steps - 1))
        self.target = self.min_difficulty + progress * (self.max_difficulty - self.min_difficulty)

    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        """The schedule does not depend on results."""

    def end_step(self) -> None:
        super().end_step()
        self._move_to(self.steps_done + 1)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "steps_done": self.steps_done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._move_to(state["steps_done"])
