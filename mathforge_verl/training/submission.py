"""Turns a command for this machine into one for a cluster, with the files that it needs and no others."""

import argparse
import glob
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from hydra._internal.config_repository import ConfigRepository
from hydra.core.override_parser.types import Override, Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from mathforge_verl.cluster.bundle import OUR_FOLDER, Bundle, files_under
from mathforge_verl.cluster.secrets import Secrets
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.compose import compose, parse
from mathforge_verl.training.grid import choices_of
from mathforge_verl.training.keys import settings_of

# The keys that name the user's Python files.
_CODE = (
    "plugins",
    "reward.custom_reward_function.path",
    "custom_reward_function.path",
    "reward.reward_manager.module.path",
    "data.custom_cls.path",
)


def bundle(command: str, arguments: Sequence[str], overrides: Sequence[str], include: Sequence[str] = ()) -> Bundle:
    """`arguments` are all of the command's, and `overrides` those among them that are Hydra's."""
    options, rest = _config_options(arguments)
    script = options.config_name and str(Path(options.config_path, options.config_name))
    parsed = dict(zip(overrides, parse(overrides), strict=True))
    with _recording_config_files() as read:
        configs = [compose(run, options.config_dir, script) for run in _runs_that_cover(parsed)]

    files = {place: file for name in include for place, file in files_under(name).items()}
    left_here: list[str] = []
    rest = [_anchored(parsed[text], files, left_here) if text in parsed else text for text in rest]
    folders = [("--config-dir", folder) for folder in options.config_dir]
    if script:
        rest += ["--config-name", Path(script).name]
        folders.append(("--config-path", Path(script).parent))
    for number, (flag, folder) in enumerate(folders):
        place = OUR_FOLDER / f"configs{number}"
        if used := read.get(Path(folder).resolve()):
            files |= {place / name: Path(folder, name) for name in sorted(used)}
            rest += [flag, str(place)]
    rest += _carry_code(configs, files)

    secrets = Secrets([setting for config in configs for setting in settings_of(config).items()])
    shown = shlex.join(map(secrets.hide, [command, *map(_without_variable, arguments)]))
    return Bundle([command, *rest], files, shown, tuple(left_here))


def _config_options(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--config-dir", action="append", default=[])
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--config-path", "-cp", default="")
    return parser.parse_known_args(arguments)


def _runs_that_cover(overrides: Mapping[str, Override]) -> Iterator[list[str]]:
    """Each value of a grid's is in at least one."""
    choices = [*map(choices_of, overrides.values())]
    for number in range(max(map(len, choices), default=1)):
        yield [values[number % len(values)] for values in choices]


@contextmanager
def _recording_config_files() -> Iterator[dict[Path, set[str]]]:
    """For each folder, the files that Hydra read from it. Other YAML files there may hold anything."""
    read: dict[Path, set[str]] = {}
    load = ConfigRepository.load_config

    def load_and_record(repository: ConfigRepository, config_path: str) -> Any:
        if (result := load(repository, config_path)) and result.path.startswith("file://"):
            folder = Path(result.path.removeprefix("file://")).resolve()
            read.setdefault(folder, set()).add(f"{config_path.removesuffix('.yaml')}.yaml")
        return result

    with mock.patch.object(ConfigRepository, "load_config", load_and_record):
        yield read


def _anchored(override: Override, uploaded: Mapping[Path, Path], left_here: list[str]) -> str:
    """A job starts in another folder, so a model or data that stays here gets its absolute path."""
    assert override.input_line is not None
    key = override.key_or_group
    if key in _CODE or not key.endswith(("_path", ".path", "_files")):
        return override.input_line

    def anchor(name: Any) -> Any:
        # A data set's folder may be followed by :SPLIT.
        start = isinstance(name, str) and os.path.expanduser(name.partition(":")[0])  # noqa: PTH111
        if not start or not (found := [start] if Path(start).exists() else glob.glob(start, recursive=True)):  # noqa: PTH207
            return name
        if any(place.is_relative_to(found[0]) for place in uploaded):
            return name
        left_here.append(str(Path(name).expanduser().absolute()))
        return left_here[-1]

    values = [choice.value() for choice in parse(choices_of(override))]
    anchored = [[*map(anchor, value)] if isinstance(value, list) else anchor(value) for value in values]
    if anchored == values:
        return override.input_line
    return f"{override.get_key_element()}={','.join(map(_as_value, anchored))}"


def _carry_code(configs: Sequence[DictConfig], files: dict[Path, Path]) -> list[str]:
    """Adds the files that are on this machine, and returns the overrides that name their copies."""
    places = {file.resolve(): place for place, file in files.items()}

    def carry(name: str | None) -> str | None:
        file = Path(str(name).removeprefix("file://")).expanduser()
        if not (name and file.is_file()):
            return name
        # The same place at each submission, so that a run can be continued.
        place = OUR_FOLDER / "code" / file.name
        while files.get(place, file).resolve() != file.resolve():
            place = place.parent / "other" / file.name
        place = places.setdefault(file.resolve(), place)
        files[place] = file
        return str(place)

    overrides = []
    for key in _CODE:
        value, *others = (OmegaConf.select(config, key) for config in configs)
        if any(other != value for other in others):
            raise MathforgeError(f"The runs of one job must have the same {key}. Submit them separately.")
        carried = [*map(carry, value)] if key == "plugins" else carry(value)
        if carried != value:
            overrides.append(f"{key}={_as_value(carried)}")
    return overrides


def _as_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_value, value))}]"
    return "null" if value is None else QuotedString(str(value), Quote.single).with_quotes()


def _without_variable(argument: str) -> str:
    """Under any name, an environment variable for the workers may be a key."""
    return f"{argument.partition('=')[0]}=..." if "env_vars" in argument else argument
