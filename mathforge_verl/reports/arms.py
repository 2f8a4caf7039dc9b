"""Sorts runs into arms, which are runs that differ only in their seed, and names the arms."""

import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mathforge_verl.data.findings import listed
from mathforge_verl.errors import MathforgeError
from mathforge_verl.reports.records import ACCURACY, Run
from mathforge_verl.runs.settings import method_name, short_keys

_ALWAYS_NAMED = ("method.name", "curriculum.name")
# Other keys follow from these, and would make worse names.
_NAMED_FIRST = (
    *("fast_step", "model_path", "data.train_files", "steps", "algorithm.adv_estimator"),
    *("actor_rollout_ref.actor.optim.lr", "actor_rollout_ref.rollout.n", "data.train_batch_size"),
)
UNSET = "(not set)"


@dataclass(frozen=True, eq=False)
class Arm:
    name: str
    runs: list[Run]

    @property
    def is_finished(self) -> bool:
        return all(run.is_finished for run in self.runs)

    @property
    def counted(self) -> list[Run]:
        """Its finished runs, if it has any. A run that has just begun would cut every curve short."""
        return [run for run in self.runs if run.is_finished] or self.runs

    @property
    def left_out(self) -> int:
        return len(self.runs) - len(self.counted)


def shared_steps(runs: Sequence[Run], key: str = ACCURACY) -> np.ndarray:
    return reduce(np.intersect1d, (run.steps_with(key) for run in runs))


def values_at(runs: Sequence[Run], steps: np.ndarray, key: str = ACCURACY) -> np.ndarray:
    """A row for each run."""
    return np.array([run.series(key)[run.rows_of(steps)] for run in runs])


def pairs_of(runs: Sequence[Run], others: Sequence[Run]) -> list[tuple[Run, Run]]:
    return [(run, other) for run in runs for other in others if run.seeds == other.seeds]


def sort_into_arms(runs: Sequence[Run]) -> list[Arm]:
    """In the order of their first runs."""
    members = [
        part
        for runs_alike in _grouped(runs, lambda run: run.identity)
        # One seed twice is a comparison of what is left, such as micro-batch sizes.
        for part in (_grouped(runs_alike, lambda run: run.settings) if _twins(runs_alike) else [runs_alike])
    ]
    for twin, run in filter(None, map(_twins, members)):
        raise MathforgeError(
            f"{twin.folder.path} and {run.folder.path} have the same settings and seed, so they are no "
            "independent runs. Leave one out."
        )
    names = _names([its[0] for its in members])
    return [Arm(name, its) for name, its in zip(names, members, strict=True)]


def _grouped(runs: Sequence[Run], key: Callable[[Run], dict[str, Any]]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    for run in runs:
        if group := next((group for group in groups if key(group[0]) == key(run)), None):
            group.append(run)
        else:
            groups.append([run])
    return groups


def _twins(runs: Sequence[Run]) -> tuple[Run, Run] | None:
    return next(((run, other) for run, other in pairs_of(runs, runs) if run is not other), None)


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def differing_settings(runs: Sequence[Run]) -> dict[str, list[str]]:
    """For each key that differs, every run's value."""
    order = [*_ALWAYS_NAMED, *_NAMED_FIRST]
    keys = sorted(
        _varying_keys([run.settings for run in runs]),
        key=lambda key: (order.index(key) if key in order else len(order), key.startswith("digest"), key),
    )
    return {key: [shown(run.settings.get(key, UNSET)) for run in runs] for key in keys}


def _varying_keys(runs: Sequence[Mapping[str, Any]]) -> set[str]:
    keys = {key for settings in runs for key in settings}
    return {key for key in keys if any(settings.get(key, UNSET) != runs[0].get(key, UNSET) for settings in runs)}


def _names(runs: Sequence[Run]) -> list[str]:
    """The method, the curriculum if it varies, and then only what tells arms of one name apart."""
    differing = differing_settings(runs)
    names = [_method(run.settings) for run in runs]
    if curricula := differing.get("curriculum.name"):
        names = [f"{name}, {curriculum}" for name, curriculum in zip(names, curricula, strict=True)]
    short = short_keys(differing)
    for key, values in differing.items():
        for name in set(names):
            rows = [row for row, other in enumerate(names) if other == name]
            if len(distinct := {values[row] for row in rows}) > 1:
                is_path = key.endswith(("path", "files")) and len({Path(v).name for v in distinct}) == len(distinct)
                for row in rows:
                    value = _file_name(values[row]) if is_path else values[row]
                    names[row] += f", {short[key]}={value}"
    return [f"{name} (simulated)" if run.is_simulated else name for name, run in zip(names, runs, strict=True)]


def _method(settings: Mapping[str, Any]) -> str:
    name = settings.get("method.name", "verl")
    return str(method_name(name, settings.get("algorithm.adv_estimator", name)))


def described(wanted: str, runs: Sequence[Mapping[str, Any]]) -> list[bool]:
    """For each run's settings, whether every part is its method, its curriculum, or KEY=VALUE with a key's end."""
    varying = _varying_keys(runs)

    def holds(part: str, settings: Mapping[str, Any]) -> bool:
        ending, equals, text = part.partition("=")
        if not equals:
            return part in (_method(settings), settings.get("curriculum.name"))
        keys = [key for key in settings if f".{key}".endswith((f".{ending}", f".{ending}.name"))]
        fit = [key for key in keys if _is_written_as(settings[key], text)]
        # A critic's lr, which is the same in all, must not answer for the actor's.
        return bool(fit) and varying.intersection(keys) <= set(fit)

    return [all(holds(part.strip(), settings) for part in wanted.split(",")) for settings in runs]


def _is_written_as(value: Any, text: str) -> bool:
    with contextlib.suppress(ValueError):
        if float(text) == value:
            return True
    return text in (shown(value), _file_name(shown(value)))


def _file_name(path: str) -> str:
    return Path(path).name.strip('"]')


def choose_baseline(arms: Sequence[Arm], wanted: str | None) -> Arm:
    """`wanted` is one of an arm's run folders, its name, or parts of its name such as grpo. The first counts."""
    if wanted is None:
        return arms[0]
    parts = {part.strip() for part in wanted.split(",")}
    fitting = {arm.name for arm in compress(arms, described(wanted, [arm.runs[0].settings for arm in arms]))}
    for fits in (
        lambda arm: arm.name == wanted,
        lambda arm: any(run.folder.path.resolve() == Path(wanted).resolve() for run in arm.runs),
        lambda arm: any(run.folder.path.name == wanted for run in arm.runs),
        lambda arm: parts <= set(arm.name.removesuffix(" (simulated)").split(", ")),
        lambda arm: arm.name in fitting,
    ):
        if found := next(filter(fits, arms), None):
            return found
    raise MathforgeError(f"--baseline {wanted} names none of: {listed(arm.name for arm in arms)}.")
