"""Builds the registered parts that a config names."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from omegaconf import DictConfig, OmegaConf

from mathforge_verl.algorithms import QUESTION_WEIGHTS, Groups, valid_mean_scale
from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.curricula import CURRICULA, Curriculum
from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import Registry

GRADER = "pkg://mathforge_verl.grading.reward"
PLUGINS_VARIABLE = "MATHFORGE_PLUGINS"  # how the list reaches Ray's workers


def build_curriculum(config: DictConfig, difficulties: ArrayLike) -> Curriculum:
    options = _options(config.curriculum)
    if options.get("steps", 0) is None:
        options["steps"] = total_steps(config, len(difficulties))  # type: ignore[arg-type]
    return _call(CURRICULA, options, difficulties, config.seed)


def question_weights(config: DictConfig, groups: Groups) -> Floats:
    return _call(QUESTION_WEIGHTS, _options(config.method.question_weight), groups)


def mean_factors(config: DictConfig, groups: Groups, tokens: np.ndarray) -> Floats:
    """For each group, what turns veRL's mean over the batch into the method's. `tokens` are each response's."""
    actor = config.actor_rollout_ref.actor
    if not config.method.valid_mean or actor.loss_agg_mode == "token-sum":
        return np.ones(len(groups))
    # veRL's sapo loss averages by sequence whatever the mode.
    by_token = actor.loss_agg_mode == "token-mean" and actor.policy_loss.loss_mode != "sapo"
    return valid_mean_scale(groups, tokens if by_token else np.ones_like(tokens))


def total_steps(config: DictConfig, questions: int) -> int:
    return config.steps or questions // config.data.train_batch_size * config.trainer.total_epochs


def has_critic(config: DictConfig) -> bool:
    return config.algorithm.adv_estimator == "gae" if config.critic.enable is None else config.critic.enable


def uses_our_grader(config: DictConfig) -> bool:
    return config.reward.custom_reward_function.path == GRADER


def _options(section: DictConfig) -> Any:
    return OmegaConf.to_container(section)


def _call(registry: Registry[Any], options: dict[str, Any], *arguments: Any) -> Any:
    name = options.pop("name")
    try:
        return registry[name](*arguments, **options)
    except TypeError as error:
        raise MathforgeError(f"The {registry.kind} '{name}' cannot use the options {options}: {error}") from error
