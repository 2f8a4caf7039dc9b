"""Turns command-line overrides into one resolved config: ours over veRL's."""

import difflib
from collections.abc import Iterator, Sequence
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from mathforge_verl.errors import MathforgeError

GRADER = "pkg://mathforge_verl.grading.reward"

_ESTIMATOR = "algorithm.adv_estimator"
_SHORT_KEYS = {"model_path": "actor_rollout_ref.model.path", "steps": "trainer.total_training_steps"}


def compose(overrides: Sequence[str], config_dirs: Sequence[str] = ()) -> DictConfig:
    """`config_dirs` are searched for further groups and recipes."""
    # By path: as a package, finding veRL's configs would import it and take seconds.
    verl = find_spec("verl")
    assert verl and verl.origin
    folders = [*map(_folder, config_dirs), Path(verl.origin).parent / "trainer" / "config"]
    search_path = f"hydra.searchpath={[f'file://{folder}' for folder in folders]}"
    try:
        with hydra.initialize_config_dir(str(resources.files("mathforge_verl.hydra_configs")), version_base=None):
            given = {item.key_or_group: item.value() for item in OverridesParser.create().parse_overrides([*overrides])}
            config = _compose([search_path, *_with_method(overrides, given)], given)
        _check_conflicts(config, given)
        with open_dict(config):
            _fill_in(config)
        OmegaConf.resolve(config)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        choices = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise MathforgeError(f"Unknown {group or 'config'} '{name}'.{choices}") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise MathforgeError(f"Cannot apply the settings: {error}") from error
    return config


def _folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise MathforgeError(f"There is no config folder at {name}.")
    return Path(name).resolve()


def _with_method(overrides: Sequence[str], given: dict[str, Any]) -> list[str]:
    """An estimator chosen veRL's way must not get the default method's weights on top."""
    if given.get(_ESTIMATOR) == "dgpo" and given.get("method", "dgpo") == "dgpo":
        given[_ESTIMATOR] = "dgae"
        return [*overrides, "method=dgpo", f"{_ESTIMATOR}=dgae"]
    if _ESTIMATOR in given and not given.keys() & {"method", "recipe"}:
        return [*overrides, "~method"]
    return list(overrides)


def _compose(overrides: list[str], given: dict[str, Any]) -> DictConfig:
    def without(keys: Sequence[str]) -> DictConfig:
        return hydra.compose("train", [item for item in overrides if item.partition("=")[0] not in keys])

    try:
        config = without([])
    except MissingConfigException:
        raise
    except ConfigCompositionException as error:
        if not str(error).startswith("Could not override"):
            raise
        groups = ("method", "curriculum", "hardware", "recipe", "model_engine")
        known = [*groups, *_keys(OmegaConf.to_container(without([key for key in given if key not in groups])))]
        key = str(error).split("'")[1]
        similar = [name for name in known if name.endswith(f".{key}")] or difflib.get_close_matches(key, known, 1, 0.75)
        advice = f"Did you mean {' or '.join(similar[:3])}?" if similar else f"To add a key for veRL, write +{key}=..."
        raise MathforgeError(f"Unknown setting '{key}'. {advice}") from error
    if _ESTIMATOR in given and config.method.name != "verl":
        of_method = without([_ESTIMATOR]).algorithm.adv_estimator
        if of_method != given[_ESTIMATOR]:
            raise MathforgeError(
                f"method={config.method.name} uses the estimator {of_method}, which conflicts with "
                f"{_ESTIMATOR}={given[_ESTIMATOR]}. Give only one of the two."
            )
    return config


def _keys(node: Any, prefix: str = "") -> Iterator[str]:
    for key, value in node.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def _check_conflicts(config: DictConfig, given: dict[str, Any]) -> None:
    for ours, verls in _SHORT_KEYS.items():
        if ours in given and verls in given and config[ours] != OmegaConf.select(config, verls):
            raise MathforgeError(
                f"{ours}={given[ours]} conflicts with {verls}={given[verls]}. Give only one of the two."
            )
        config[ours] = OmegaConf.select(config, verls)
    if not given.keys() & {"method", "recipe", _ESTIMATOR} and any(key.startswith("critic.") for key in given):
        raise MathforgeError("There are critic settings, but the default method, dgpo, has no critic. Add method=ppo.")


def _fill_in(config: DictConfig) -> None:
    """Defaults that depend on what the user chose."""
    # Ray's workers may have another working directory.
    config.run_dir = str(Path(str(config.run_dir)).expanduser().absolute())
    for model in (config.actor_rollout_ref.model, config.critic.model):
        if model.path is not None and (folder := Path(str(model.path)).expanduser()).is_dir():
            model.path = str(folder.absolute())

    reward = config.reward.custom_reward_function
    if reward.path is None:
        reward.path, reward.name, reward.reward_kwargs = GRADER, "compute_score", config.grading

    # veRL has no default micro-batch size, and wants one for each of four passes.
    actor, critic = config.actor_rollout_ref.actor, config.critic
    size = actor.ppo_micro_batch_size_per_gpu
    if size is None and actor.ppo_micro_batch_size is None:
        actor.use_dynamic_bsz = True
    for section, key in (
        (config.actor_rollout_ref.rollout, "log_prob_micro_batch_size"),
        (config.actor_rollout_ref.ref, "log_prob_micro_batch_size"),
        (critic, "ppo_micro_batch_size"),
    ):
        if section[key] is None and section[f"{key}_per_gpu"] is None:
            section[f"{key}_per_gpu"] = size

    # On a CPU, torch's default Adam makes a dozen passes over the weights where the fused one makes one.
    for optim in (actor.optim, critic.optim) if config.trainer.device == "cpu" else ():
        if (optim.optimizer_impl, optim.optimizer, optim.override_optimizer_config) == ("torch.optim", "AdamW", None):
            optim.override_optimizer_config = {"fused": True}
