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
RUNS_VARIABLE = "MATHFORGE_RUNS_AT_ONCE"  # how many runs of a comparison train side by side

# veRL's estimators whose advantage in a silent group is 0 but for rounding.
_VERLS_CENTRED = ("grpo", "grpo_vectorized", "grpo_passk", "gpg", "opo", "rloo", "rloo_vectorized")


def build_curriculum(config: DictConfig, difficulties: ArrayLike) -> Curriculum:
    options = _options(config.curriculum)
    if options.get("steps", 0) is None:
        options["steps"] = total_steps(config, len(difficulties))  # type: ignore[arg-type]
    return _call(CURRICULA, options, difficulties, config.seed if config.data.seed is None else config.data.seed)


def question_weights(config: DictConfig, groups: Groups) -> Floats:
    return _call(QUESTION_WEIGHTS, _options(config.method.question_weight), groups)


def mean_factors(config: DictConfig, groups: Groups, tokens: np.ndarray) -> Floats:
    """For each group, what turns veRL's mean over the batch into the method's. `tokens` are each response's."""
    actor = config.actor_rollout_ref.actor
    if not config.method.valid_mean or actor.loss_agg_mode == "token-sum":
        # In float32, veRL gives eight rewards of 0.1 an advantage of 0.007 each, which Adam takes full steps on.
        is_centred = config.algorithm.adv_estimator in _VERLS_CENTRED and not config.algorithm.use_kl_in_reward
        return groups.valid.astype(np.float64) if is_centred else np.ones(len(groups))
    # veRL's sapo loss averages by sequence whatever the mode.
    by_token = actor.loss_agg_mode == "token-mean" and actor.policy_loss.loss_mode != "sapo"
    return valid_mean_scale(groups, tokens if by_token else np.ones_like(tokens))


def total_steps(config: DictConfig, questions: int) -> int:
    return config.steps or questions // config.data.train_batch_size * config.trainer.total_epochs


def has_critic(config: DictConfig) -> bool:
    return config.algorithm.adv_estimator == "gae" if config.critic.enable is None else config.critic.enable


def can_continue(config: DictConfig) -> bool:
    """Whether a checkpoint holds, and gives back, all that a later step depends on."""
    roles = [config.actor_rollout_ref.actor, *([config.critic] if has_critic(config) else [])]
    lists = [role.checkpoint[name] for role in roles for name in ("save_contents", "load_contents")]
    return all({"model", "optimizer", "extra"} <= set(contents) for contents in lists)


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
