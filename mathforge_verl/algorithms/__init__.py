"""Advantages and question weights, in NumPy: one value a response."""

from mathforge_verl.algorithms.estimators import ESTIMATORS, dgae, dr_grpo, grpo, grpo_ad, maxrl, rloo
from mathforge_verl.algorithms.groups import Groups
from mathforge_verl.algorithms.valid_mean import valid_mean_scale
from mathforge_verl.algorithms.weights import QUESTION_WEIGHTS, dqw, gpg_alpha

__all__ = [
    "ESTIMATORS",
    "QUESTION_WEIGHTS",
    "Groups",
    "dgae",
    "dqw",
    "dr_grpo",
    "gpg_alpha",
    "grpo",
    "grpo_ad",
    "maxrl",
    "rloo",
    "valid_mean_scale",
]
