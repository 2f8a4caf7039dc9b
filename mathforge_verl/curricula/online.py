"""Our curriculum, after MoPPS (arXiv:2507.04632) and GRESO (arXiv:2506.02177). It needs no scoring pass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.curricula.base import CURRICULA, Questions
from mathforge_verl.curricula.beliefs import Beliefs
from mathforge_verl.curricula.selective import Mask, Selective
from mathforge_verl.errors import MathforgeError

# A draw ranks at most this many seen and this many unseen questions, or a few batches' worth if that is more.
_CANDIDATES = 16_384
_CANDIDATE_BATCHES = 4

# Larger groups are ranked as this size, which bounds the time a draw takes.
_MOST_RESPONSES = 64


@CURRICULA.register("online")
class Online(Selective):
    """Draws the questions most likely to give a valid group, judged by the run's own rollouts.

    A share `explore` of each batch goes to the questions that have waited longest, the unseen first, and a share
    `retry` to those that have waited longest since nobody solved them.
    """

    def __init__(
        self,
        difficulties: ArrayLike,
        seed: int,
        responses: int = 8,
        explore: float = 0.2,
        retry: float = 0.01,
        repeat_penalty: float = 0.015,
        response_memory: float = 0.87,
        step_memory: float = 0.99,
    ) -> None:
        super().__init__(difficulties, seed)
        if not (explore >= 0 and retry >= 0 and explore + retry <= 1):
            raise MathforgeError("The online curriculum's explore and retry are shares that add up to 1 or less.")
        if not (0 < response_memory <= 1 and 0 < step_memory <= 1 and 0 <= repeat_penalty <= 1):
            raise MathforgeError(
                "The online curriculum needs response_memory and step_memory above 0 and at most 1, "
                "and repeat_penalty from 0 to 1."
            )
        if not responses >= 1:
            raise MathforgeError(f"The online curriculum needs at least 1 response a question, not {responses}.")
        # One response is never a valid group. What PPO learns from it grows with p(1 − p), as a pair's chance does.
        self.responses = int(np.clip(responses, 2, _MOST_RESPONSES))
        self.explore, self.retry, self.repeat_penalty = explore, retry, repeat_penalty
        self.beliefs = Beliefs(self.difficulties, response_memory, step_memory)

    def _choose(self, size: int, available: Mask) -> Questions:
        seen, limit = self.visits > 0, max(_CANDIDATES, _CANDIDATE_BATCHES * size)
        candidates = np.concatenate([self._sample(available & part, limit) for part in (~seen, seen)])
        merit = self.beliefs.valid_chance(candidates, self.responses)
        merit -= self.repeat_penalty * self.beliefs.recent_visits(candidates)
        # Rounded so that the shuffle breaks ties, and not the last bit of a processor's exp().
        ranked = candidates[np.argsort(-merit.round(9), kind="stable")]
        by_wait = ranked[np.argsort(self.beliefs.last_step[ranked], kind="stable")]
        # Rounded at random, so that a small batch gets its shares on average.
        retries, explorers = (np.array([self.retry, self.explore]) * size + self.random.random(2)).astype(int)
        wanted = np.concatenate(
            [by_wait[self.beliefs.failed_last[by_wait]][:retries], by_wait[:explorers], ranked[:size]]
        )
        return wanted[np.sort(np.unique(wanted, return_index=True)[1])[:size]]

    def _sample(self, mask: Mask, limit: int) -> Questions:
        questions = np.flatnonzero(mask)
        return self.random.choice(questions, min(limit, len(questions)), replace=False)

    def observe(self, questions: ArrayLike, right: ArrayLike, attempts: ArrayLike) -> None:
        distinct, position = np.unique(np.asarray(questions, dtype=np.intp), return_inverse=True)
        right, attempts = (np.bincount(position, count).astype(np.float64) for count in (right, attempts))
        if not ((right >= 0) & (right <= attempts) & (attempts > 0)).all():
            raise MathforgeError("A question's right answers must be from 0 to its attempts, of which it needs one.")
        self.beliefs.observe(distinct, right, attempts)

    def end_step(self) -> None:
        super().end_step()
        self.beliefs.end_step()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "beliefs": self.beliefs.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.beliefs.load_state_dict(state["beliefs"])

    def metrics(self) -> dict[str, float]:
        return {"seen_share": np.count_nonzero(self.visits) / len(self.visits), "most_visits": float(self.visits.max())}
