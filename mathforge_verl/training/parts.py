"""Builds the registered parts that a config names."""

from typing import Any

from numpy.typing import ArrayLike
from omegaconf import DictConfig, OmegaConf

from mathforge_verl.algorithms import QUESTION_WEIGHTS, Groups
from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.curricula import CURRICULA, Curriculum
from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import Registry


def build_curriculum(config: DictConfig, difficulties: ArrayLike) -> Curriculum:
    return _call(CURRICULA, config.curriculum, difficulties, config.seed)


def question_weights(config: DictConfig, groups: Groups) -> Floats:
    return _call(QUESTION_WEIGHTS, config.method.question_weight, groups)


def has_critic(config: DictConfig) -> bool:
    return config.algorithm.adv_estimator == "gae" if config.critic.enable is None else config.critic.enable


def _call(registry: Registry[Any], section: DictConfig, *arguments: Any) -> Any:
    options: Any = OmegaConf.to_container(section)
    name = options.pop("name")
    try:
        return registry[name](*arguments, **options)
    except TypeError as error:
        raise MathforgeError(f"The {registry.kind} '{name}' cannot use the options {options}: {error}") from error
