"""Turns command-line overrides into one resolved config: ours over veRL's."""

import copy
import difflib
import re
from collections.abc import Callable, Sequence
from importlib import resources
from importlib.util import find_spec
from pathlib import Path

import hydra
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs.settings import flatten
from mathforge_verl.training.defaults import fill_in
from mathforge_verl.training.ignored_keys import honour_or_refuse
from mathforge_verl.training.keys import Given

_ESTIMATOR = "algorithm.adv_estimator"
_SHORT_KEYS = {"model_path": "actor_rollout_ref.model.path", "steps": "trainer.total_training_steps"}

Composed = dict[tuple[str, ...], DictConfig]


def parse(overrides: Sequence[str]) -> list[Override]:
    try:
        return OverridesParser.create().parse_overrides([*overrides])
    except HydraException as error:
        raise MathforgeError(f"Cannot apply the settings: {error}") from error


def compose(
    overrides: Sequence[str],
    config_dirs: Sequence[str] = (),
    script_config: str | None = None,
    adjust: Callable[[DictConfig, Given], None] = lambda config, given: None,
    earlier: Composed | None = None,
) -> DictConfig:
    """`config_dirs` are searched for further groups and recipes. `script_config` is a YAML file written for veRL.

    `adjust` has the last word, before interpolations are resolved. Calls that share an `earlier` go through Hydra
    once for all seeds.
    """
    # By path: as a package, finding veRL's configs would import it and take seconds.
    verl = find_spec("verl")
    assert verl and verl.origin
    folders = [*map(_folder, config_dirs), Path(verl.origin).parent / "trainer" / "config"]
    search_path = f"hydra.searchpath={[f'file://{folder}' for folder in folders]}"
    try:
        parsed = parse(overrides)
        typed = dict(flatten({item.key_or_group: item.value() for item in parsed}))
        from_file = _read_script_config(Path(script_config), folders[-1], search_path) if script_config else {}
        given = from_file | typed
        if empty := [group for group in ("method", "curriculum", "hardware") if typed.get(group, "") is None]:
            raise MathforgeError(f"{empty[0]} cannot be null.")
        # veRL lacks some keys that we set, so a script adds them with a plus.
        overrides = [
            f"+{text}" if item.is_add() and "." in item.key_or_group else text
            for text, item in zip(overrides, parsed, strict=True)
        ]
        config = _compose_once(
            [search_path, *_with_method(overrides, given)], given, {} if earlier is None else earlier
        )
        with open_dict(config):
            for key in from_file.keys() - typed.keys():
                OmegaConf.update(config, key, given[key], force_add=True)
            _check_kinds(given, folders[-1])
            _join_short_keys(config, given)
            honour_or_refuse(config, given)
            fill_in(config, given)
            adjust(config, given)
        OmegaConf.resolve(config)
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        choices = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise MathforgeError(f"Unknown {group or 'config'} '{name}'.{choices}") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise MathforgeError(f"Cannot apply the settings: {error}") from error
    return config


def _folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise MathforgeError(f"There is no config folder at {name}.")
    return Path(name).resolve()


def _read_script_config(file: Path, verls_folder: Path, search_path: str) -> Given:
    """What the file sets, or changes through its defaults list."""
    file = file if file.suffix else file.with_suffix(".yaml")
    file = file if file.is_file() or file.parent.name not in ("", "config") else verls_folder / file.name
    if not file.is_file():
        raise MathforgeError(f"There is no config file {file.name}. Name its folder with --config-path.")
    with hydra.initialize_config_dir(str(file.parent.absolute()), version_base=None):
        settings = flatten(OmegaConf.to_container(hydra.compose(file.stem, [search_path])))
    verls = _verls_defaults(verls_folder)
    written = dict(flatten(OmegaConf.to_container(OmegaConf.load(file)))) if file.parent != verls_folder else {}
    return {key: value for key, value in settings if key in written or verls.get(key, ...) != value}


def _verls_defaults(folder: Path) -> Given:
    """From veRL's own listing, which reads in a small part of the time that composing them takes."""
    listing = yaml.load((folder / "_generated_ppo_trainer.yaml").read_bytes(), yaml.CSafeLoader)
    return {"model_engine": "dp", **dict(flatten(listing))}  # The one key that it leaves out.


def _with_method(overrides: Sequence[str], given: Given) -> list[str]:
    """An estimator chosen veRL's way must not get the default method's weights on top."""
    if given.get(_ESTIMATOR) == "dgpo" and given.get("method", "dgpo") == "dgpo":
        given[_ESTIMATOR] = "dgae"
        return [*overrides, "method=dgpo", f"{_ESTIMATOR}=dgae"]
    # A PPO script names no estimator, since PPO is veRL's default.
    chosen_verls_way = any(key == _ESTIMATOR or key.startswith("critic.") for key in given)
    if chosen_verls_way and not given.keys() & {"method", "recipe"}:
        return [*overrides, "~method"]
    return list(overrides)


def _compose_once(overrides: list[str], given: Given, earlier: Composed) -> DictConfig:
    seeds = [item for item in overrides if re.fullmatch(r"seed=\d+", item) and type(given["seed"]) is int]
    if (others := tuple(item for item in overrides if item not in seeds)) not in earlier:
        with hydra.initialize_config_dir(str(resources.files("mathforge_verl.hydra_configs")), version_base=None):
            earlier[others] = _compose(list(others), given)
    config = copy.deepcopy(earlier[others])
    if seeds:
        config.seed = given["seed"]
    return config


def _compose(overrides: list[str], given: Given) -> DictConfig:
    def without(keys: Sequence[str]) -> DictConfig:
        return hydra.compose("train", [item for item in overrides if _key(item) not in keys])

    try:
        config = without([])
    except MissingConfigException:
        raise
    except ConfigCompositionException as error:
        if not str(error).startswith("Could not override"):
            raise
        groups = ("method", "curriculum", "hardware", "recipe", "model_engine")
        defaults = without([key for item in overrides[1:] if (key := _key(item)) not in groups])
        known = [*groups, *dict(flatten(OmegaConf.to_container(defaults)))]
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


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def _check_kinds(given: Given, verls_folder: Path) -> None:
    """Text for a number, or a value for a whole section, would fail far from its cause."""
    defaults = _verls_defaults(verls_folder)
    for key, value in given.items():
        is_section = any(name.startswith(f"{key}.") for name in defaults) and key != "algorithm.rollout_correction"
        if is_section and "." in key and value != {}:
            raise MathforgeError(f"{key} is a section. Set the keys in it, as in {key}.KEY=VALUE.")
        is_text = isinstance(value, str) and "${" not in value and not key.endswith("threshold")
        if is_text and type(defaults.get(key)) in (int, float, bool):
            raise MathforgeError(f"{key} takes a value such as {defaults[key]}, not the text {value!r}.")
        if value is None and key in ("plugins", "prompt.stop", "trainer.default_local_dir"):
            raise MathforgeError(f"{key} cannot be null.")
        if key in ("run_dir", "trainer.default_local_dir") and "://" in str(value):
            raise MathforgeError(f"{key} must be a folder on a mounted file system, not {value}.")


def _join_short_keys(config: DictConfig, given: Given) -> None:
    for ours, verls in _SHORT_KEYS.items():
        if ours in given and verls in given and config[ours] != OmegaConf.select(config, verls):
            raise MathforgeError(
                f"{ours}={given[ours]} conflicts with {verls}={given[verls]}. Give only one of the two."
            )
        config[ours] = OmegaConf.select(config, verls)
