"""Settings under their dotted keys."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.runs.settings import flatten

Given = dict[str, Any]  # what the user set, on the command line or in a script's config file

ACTOR = "actor_rollout_ref.actor"
MODEL = "actor_rollout_ref.model"
REF = "actor_rollout_ref.ref"
ROLLOUT = "actor_rollout_ref.rollout"


def settings_of(config: DictConfig) -> dict[str, Any]:
    return dict(flatten(OmegaConf.to_container(config, resolve=True)))
