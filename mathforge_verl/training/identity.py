"""What makes a run the same run, so that it is never continued as another."""

import hashlib
import json
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from mathforge_verl.cluster.secrets import Secrets
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import fingerprint
from mathforge_verl.runs.settings import may_change, method_name
from mathforge_verl.training.keys import ACTOR, MODEL, settings_of

# Their contents are compared instead, so the files may move.
_INPUT_PATHS = ("data.train_files", "data.val_files", "model_path", f"{MODEL}.path", "critic.model.path")
# Keys that a script may add. Elsewhere a key that a run lacks has come with a later release.
_VERLS = ("actor_rollout_ref.", "algorithm.", "critic.", "data.", "reward.", "trainer.")
# The likeliest causes of the other differences.
_NAMED_FIRST = ("method.name", "curriculum.name", "model", "seed", "trainer.n_gpus_per_node", f"{ACTOR}.optim.lr")

_CODE = "code"  # the user's reward function, dataset class and plug-ins


def _fixed_settings(config: DictConfig) -> dict[str, Any]:
    settings = settings_of(config)
    fixed = {key: value for key, value in settings.items() if not may_change(key)}
    if fixed["split_seed"] is None:  # A run's default folder keeps the name that it has without this key.
        del fixed["split_seed"]
    return Secrets(settings.items()).hide_in(fixed)


def name_for(config: DictConfig) -> str:
    """The same for a command that would continue the run, and otherwise not."""
    settings = _fixed_settings(config) | {"start": config.trainer.resume_from_path}
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
    method = method_name(config.method.name, config.algorithm.adv_estimator)
    return f"{method}-{config.curriculum.name}-seed{config.seed}-{digest}"


def identity(config: DictConfig) -> dict[str, Any]:
    """The questions are compared once they are measured."""
    settings = {key: value for key, value in _fixed_settings(config).items() if key not in _INPUT_PATHS}
    models = {"model": config.actor_rollout_ref.model.path, "critic's model": config.critic.model.path}
    if adapter := config.actor_rollout_ref.model.lora_adapter_path:
        models["adapter"] = adapter
    code = [config.reward.custom_reward_function.path, config.data.custom_cls.path, *config.plugins]
    digests = [hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in code if file and Path(file).is_file()]
    return settings | {name: fingerprint(str(path)) for name, path in models.items()} | {_CODE: digests}


def check_same_run(saved: dict[str, Any], now: dict[str, Any], folder: Path, accept_code: bool = False) -> None:
    keys = [key for key in {**saved, **now} if key != _CODE and (key in saved or key.startswith(_VERLS))]
    if changed := [key for key in keys if saved.get(key) != now.get(key)]:
        changed.sort(key=lambda key: key not in _NAMED_FIRST)
        shown = "; ".join(f"{key} was {saved.get(key)} and is now {now.get(key)}" for key in changed[:3])
        more = f"; and {len(changed) - 3} more" if len(changed) > 3 else ""
        raise MathforgeError(f"{folder} holds a run with other settings: {shown}{more}. Choose another run_dir.")
    if saved[_CODE] != now[_CODE] and not accept_code:
        raise MathforgeError(
            f"The reward function, dataset class or a plug-in has been edited since the run in {folder} began. "
            "Choose another run_dir, or continue with accept_code_changes=true."
        )
