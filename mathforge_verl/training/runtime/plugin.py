"""Loaded by `import verl` in every veRL program of the environment, so it only adds names."""

import json
import os

from mathforge_verl.training.runtime.cpu import platform  # noqa: F401

# isort: split
# The platform comes first: importing the rest of veRL settles which one is in use.
from verl.workers.rollout.base import _ROLLOUT_REGISTRY
from verl.workers.rollout.replica import RolloutReplicaRegistry

from mathforge_verl.registry import load_plugins
from mathforge_verl.training.parts import PLUGINS_VARIABLE
from mathforge_verl.training.runtime.estimators import register_estimators


def _load_torch_replica() -> type:
    from mathforge_verl.training.runtime.rollout_server import TorchReplica

    return TorchReplica


RolloutReplicaRegistry.register("torch", _load_torch_replica)
_ROLLOUT_REGISTRY["torch", "async"] = "mathforge_verl.training.runtime.rollout.TorchRollout"

if os.environ.get("VERL_PLATFORM") == "cpu":
    from mathforge_verl.training.runtime.cpu import engines  # noqa: F401

if PLUGINS_VARIABLE in os.environ:  # Only the processes of `mathforge train` have it.
    from mathforge_verl.training.runtime.own_queue import use_own_queue

    use_own_queue()

load_plugins(json.loads(os.environ.get(PLUGINS_VARIABLE, "[]")))
register_estimators()
