"""Advantages and question weights, in NumPy: one value a response."""

from mathforge_verl.algorithms.estimators import ESTIMATORS, dgae
from mathforge_verl.algorithms.groups import Groups
from mathforge_verl.algorithms.valid_mean import valid_mean_scale
from mathforge_verl.algorithms.weights import QUESTION_WEIGHTS, dqw

__all__ = ["ESTIMATORS", "QUESTION_WEIGHTS", "Groups", "dgae", "dqw", "valid_mean_scale"]
