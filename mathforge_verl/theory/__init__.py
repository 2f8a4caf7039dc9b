"""Closed forms for groups of 0/1 rewards, the diagnosis of a pool, and the simulator."""

from mathforge_verl.theory.closed_forms import (
    all_right_rate,
    all_wrong_rate,
    arcsine_objective,
    attenuation,
    centring_factor,
    dgae_total_advantage,
    difficulty_weight,
    exact_group_size,
    expected_gradient,
    gradient_limit,
    group_size_for_epsilon,
    grpo_total_advantage,
    per_prompt_gradient,
    reward_variance,
    silent_rate,
    subsampled_silent_rate,
)
from mathforge_verl.theory.step import step_metrics

__all__ = [
    "all_right_rate",
    "all_wrong_rate",
    "arcsine_objective",
    "attenuation",
    "centring_factor",
    "dgae_total_advantage",
    "difficulty_weight",
    "exact_group_size",
    "expected_gradient",
    "gradient_limit",
    "group_size_for_epsilon",
    "grpo_total_advantage",
    "per_prompt_gradient",
    "reward_variance",
    "silent_rate",
    "step_metrics",
    "subsampled_silent_rate",
]
