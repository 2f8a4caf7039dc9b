"""Turns overrides with lists of values into the runs of a comparison."""

import hashlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import load_plugins
from mathforge_verl.runs.collection import marked_runs
from mathforge_verl.runs.settings import may_change, method_name, short_keys
from mathforge_verl.training.checks import check_settings
from mathforge_verl.training.compose import Composed, compose, parse
from mathforge_verl.training.keys import Given
from mathforge_verl.training.same_validation import check_same_validation

MOST_RUNS = 1000

_ALWAYS_NAMED = ("method", "curriculum", "seed")
_LONGEST_VALUE = 24
_VALIDATIONS, _STEPS_BETWEEN_VALIDATIONS = 10, 20


@dataclass(frozen=True)
class Grid:
    folder: Path
    runs: dict[str, DictConfig]  # under their folders' names
    marks: dict[str, str]  # the name for each digest of a run's overrides


def choices_of(override: Override) -> list[str]:
    """One plain override for each value."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not (override.is_choice_sweep() or override.is_range_sweep()):
        raise MathforgeError(f"List the values of {override.key_or_group}, as in a,b,c or range(0,5).")
    values = itertools.islice(override.sweep_string_iterator(), MOST_RUNS + 1)
    if not (choices := [f"{override.get_key_element()}={value}" for value in dict.fromkeys(values)]):
        raise MathforgeError(f"{override.input_line} has no values.")
    return choices


def plan_grid(overrides: Sequence[str], config_dirs: Sequence[str] = (), script_config: str | None = None) -> Grid:
    """Checks every run's settings, so that a mistake in the last shows before the first trains."""
    # As in Hydra, the last of two overrides of a key counts.
    choices = {item.key_or_group: choices_of(item) for item in parse(overrides)}
    if (size := math.prod(map(len, choices.values()))) > MOST_RUNS:
        raise MathforgeError(f"The grid has at least {size:,} runs, and the limit is {MOST_RUNS:,}.")
    if len(choices.setdefault("run_dir", [f"run_dir={_default_folder(choices)}"])) > 1:
        raise MathforgeError("run_dir takes one folder. Each run gets its own inside it.")
    words = {key: _words(values) for key, values in choices.items() if len(values) > 1}

    runs: dict[str, DictConfig] = {}
    marks: dict[str, str] = {}
    composed: Composed = {}
    keys = sorted(choices, key=lambda key: key == "seed")  # The first arm's runs come first.
    for values in itertools.product(*(choices[key] for key in keys)):
        chosen = dict(zip(keys, values, strict=True))
        its_marks = _marks(chosen, varied=words)
        adjust = partial(_adjust, {key: words[key][chosen[key]] for key in words}, its_marks)
        with _naming([chosen[key] for key in words]):
            config = compose(values, config_dirs, script_config, adjust, composed)
            load_plugins(config.plugins)
            check_settings(config)
        if runs.setdefault(name := Path(config.run_dir).name, config) is not config:
            raise MathforgeError(f"Two runs of the grid would share {config.run_dir}. Choose another run_dir.")
        marks |= dict.fromkeys(its_marks, name)
    check_same_validation(list(runs.values()))
    return Grid(Path(config.run_dir).parent, runs, marks)


def _marks(chosen: Mapping[str, str], varied: Collection[str]) -> list[str]:
    """What finds a run's folder again in a wider or narrower grid, where it would get another name."""
    given = {item.key_or_group: repr(item.value()) for item in parse(list(chosen.values()))}
    del given["run_dir"]
    fixed = {key: value for key, value in given.items() if not may_change(key)}
    both = [given, fixed] if not any(map(may_change, varied)) else [given]
    return [_digest(repr(sorted(each.items()))) for each in both]


@contextmanager
def _naming(overrides: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except MathforgeError as error:
        raise MathforgeError(f"With {' '.join(overrides)}: {error}" if overrides else str(error)) from error


def _default_folder(choices: Mapping[str, list[str]]) -> str:
    """It stays the same when methods, curricula or seeds are added, or a setting changes that a run may change."""
    others = sorted(values for key, values in choices.items() if key not in _ALWAYS_NAMED and not may_change(key))
    return f"runs/compare-{_digest(repr(others))}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _words(choices: Sequence[str]) -> dict[str, str]:
    """For each choice, a part of a folder's name that no other has."""
    values = {choice: choice.partition("=")[2].strip("'\"") for choice in choices}
    short = {choice: re.sub(r"[^\w.+-]+", "_", Path(value).name, flags=re.ASCII) for choice, value in values.items()}
    uses = Counter(word.lower() for word in short.values())
    return {
        choice: word if uses[word.lower()] == 1 and len(word) <= _LONGEST_VALUE else _digest(choice)
        for choice, word in short.items()
    }


def _adjust(varied: Mapping[str, str], marks: Sequence[str], config: DictConfig, given: Given) -> None:
    trainer, folder = config.trainer, Path(config.run_dir)
    method = method_name(config.method.name, config.algorithm.adv_estimator)
    short = short_keys(varied)
    others = [f"{short[key]}_{word}" for key, word in sorted(varied.items()) if key not in _ALWAYS_NAMED]
    parts = [varied.get("method", method), varied.get("curriculum", config.curriculum.name), *others]
    name = re.sub(r"[^\w.+-]", "_", "-".join([*map(str, parts), f"seed{config.seed}"]))
    known = marked_runs(folder)
    name = next((known[mark] for mark in marks if mark in known), name)

    for key in ("default_local_dir", "rollout_data_dir", "validation_data_dir"):
        if trainer[key]:
            path = Path(trainer[key])
            trainer[key] = str(folder / name / path.relative_to(folder) if path.is_relative_to(folder) else path / name)
    config.run_dir = str(folder / name)
    trainer.experiment_name = f"{trainer.experiment_name}-{name}" if "trainer.experiment_name" in given else name
    if config.split_seed is None:
        config.split_seed = 0
    if config.final_validation and trainer.test_freq == -1:  # Two points make no curve.
        steps = config.steps if isinstance(config.steps, int) else None
        trainer.test_freq = math.ceil(steps / _VALIDATIONS) if steps else _STEPS_BETWEEN_VALIDATIONS
