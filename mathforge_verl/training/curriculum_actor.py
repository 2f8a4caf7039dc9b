"""Holds a run's curriculum in a Ray actor. Its process imports neither veRL nor torch."""

from typing import Any

import ray
from numpy.typing import ArrayLike
from omegaconf import DictConfig

from mathforge_verl.registry import load_plugins
from mathforge_verl.training.parts import build_curriculum


class CurriculumActor:
    def __init__(self, config: DictConfig, difficulties: ArrayLike) -> None:
        load_plugins(config.plugins)
        self.curriculum = build_curriculum(config, difficulties)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.curriculum, method)(*arguments)


class RemoteCurriculum:
    """Has the methods of `Curriculum`. Each waits for the actor, so no batch is drawn ahead of a result."""

    def __init__(self, config: DictConfig, difficulties: ArrayLike) -> None:
        self._actor: Any = ray.remote(CurriculumActor).options(num_cpus=0).remote(config, difficulties)

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: ray.get(self._actor.call.remote(method, *arguments))
