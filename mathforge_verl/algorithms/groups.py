"""A batch of responses, grouped by the question they answer."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathforge_verl.errors import MathforgeError

Floats = NDArray[np.float64]

# Rewards this close, relative to max(1, |r|), are equal: DGAE would blow their difference up to a full update.
EQUAL_REWARDS = 1e-6


class Groups:
    """Responses may come in any order, and groups may differ in size.

    `ids` names each response's group. `correct` is each response's accuracy, and defaults to its reward.
    Groups are numbered in the order of their first response.
    """

    def __init__(self, ids: ArrayLike, rewards: ArrayLike, correct: ArrayLike | None = None) -> None:
        numbers: dict[object, int] = {}
        self.group_of = np.array([numbers.setdefault(id_, len(numbers)) for id_ in np.asarray(ids).tolist()], np.intp)
        self.ids = list(numbers)
        self.rewards = np.asarray(rewards, dtype=np.float64)
        self.correct = self.rewards if correct is None else np.asarray(correct, dtype=np.float64)
        if not self.group_of.shape == self.rewards.shape == self.correct.shape:
            raise MathforgeError("Group ids, rewards and accuracies need one value a response each.")
        if not np.isfinite(self.rewards).all():
            raise MathforgeError("A reward is NaN or infinite. Check the reward function.")
        self.sizes = np.bincount(self.group_of)

    def __len__(self) -> int:
        return len(self.ids)

    def mean(self, per_response: ArrayLike) -> Floats:
        """Each group's mean of a value given for each response."""
        return np.bincount(self.group_of, weights=np.asarray(per_response, dtype=np.float64)) / self.sizes

    @cached_property
    def centred(self) -> Floats:
        """Each response's reward less its group's mean, and exactly 0 in a silent group."""
        return np.where(self.valid[self.group_of], self.rewards - self.mean(self.rewards)[self.group_of], 0.0)

    @cached_property
    def accuracy(self) -> Floats:
        if not ((self.correct >= 0) & (self.correct <= 1)).all():
            raise MathforgeError(
                f"Accuracy must be from 0 to 1, but this batch has {self.correct.min():g} to {self.correct.max():g}. "
                "The reward stands in for accuracy when none is given."
            )
        return self.mean(self.correct)

    @cached_property
    def valid(self) -> NDArray[np.bool_]:
        """Whether each group's rewards differ. The others are silent."""
        highest, lowest = np.full(len(self), -np.inf), np.full(len(self), np.inf)
        np.maximum.at(highest, self.group_of, self.rewards)
        np.minimum.at(lowest, self.group_of, self.rewards)
        return highest - lowest > EQUAL_REWARDS * np.maximum(1, np.maximum(abs(highest), abs(lowest)))
