"""Settings under their dotted keys."""

from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

Given = dict[str, Any]  # what the user set, on the command line or in a script's config file

ACTOR = "actor_rollout_ref.actor"
MODEL = "actor_rollout_ref.model"
REF = "actor_rollout_ref.ref"
ROLLOUT = "actor_rollout_ref.rollout"


def flatten(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A list counts as one value."""
    for key, value in node.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def settings_of(config: DictConfig) -> dict[str, Any]:
    return dict(flatten(OmegaConf.to_container(config, resolve=True)))
