"""A training method, as far as it shows without tokens: with one update a step, no clip ever binds."""

from dataclasses import dataclass

import numpy as np

from mathforge_verl.algorithms import ESTIMATORS, QUESTION_WEIGHTS, Groups, valid_mean_scale
from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError


@dataclass(frozen=True)
class Method:
    estimator: str
    question_weight: str = "equal"
    valid_mean: bool = False
    resample: bool = False

    def advantages(self, groups: Groups) -> Floats:
        weights = QUESTION_WEIGHTS[self.question_weight](groups)
        if self.valid_mean:
            weights = weights * valid_mean_scale(groups, np.ones(len(groups.rewards)))
        return ESTIMATORS[self.estimator](groups) * weights[groups.group_of]

    def mass_by_outcome(self, size: int) -> Floats:
        """Mean |A| of a group with 0, 1 … `size` right answers, up to a factor that the rest of its batch decides."""
        groups = binary_groups(np.arange(size + 1), size)
        return groups.mean(abs(self.advantages(groups)))


_COMPOSED = {
    "dapo": Method("grpo", resample=True),
    "gpg": Method("dr_grpo", "gpg_alpha"),
    "dgpo": Method("dgae", "dqw", valid_mean=True),
}


def method_names() -> list[str]:
    return sorted({*_COMPOSED, *ESTIMATORS})


def method_named(name: str) -> Method:
    """Any registered estimator is also a method."""
    if name not in method_names():
        raise MathforgeError(f"Unknown method '{name}'. Choose from: {', '.join(method_names())}.")
    return _COMPOSED.get(name, Method(name))


def binary_groups(right: np.ndarray, size: int) -> Groups:
    """A group of `size` for each count in `right`, its right responses first."""
    return Groups(np.repeat(np.arange(len(right)), size), (np.arange(size) < right[:, None]).ravel())
