"""Simulates several methods over several seeds, and sets what was measured beside what the closed forms predict."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory.bands import BANDS, band_of, band_shares
from mathforge_verl.theory.closed_forms import binomial_chances, silent_rate
from mathforge_verl.theory.methods import Method, method_named
from mathforge_verl.theory.pool import Pool
from mathforge_verl.theory.saving import SavedRuns
from mathforge_verl.theory.simulator import Settings, Step, starting_rates, train

NOTICE = "This is a simulation: Bernoulli policies, with no language model. It says nothing of benchmark accuracy."


@dataclass(frozen=True)
class Estimate:
    mean: float
    # Half the width of the 95% t interval over seeds. None for one seed.
    margin: float | None


@dataclass(frozen=True)
class Curves:
    """A mean over seeds for each step."""

    predicted_silent: list[float]
    measured_silent: list[float]
    hardest_solve_rate: list[float]
    pool_solve_rate: list[float]


@dataclass(frozen=True)
class MethodResult:
    # Groups rolled out for each one that a method without resampling would roll out.
    rollout_cost: float
    hardest_solve_rate: Estimate
    hardest_minus_first_method: Estimate
    pool_solve_rate: Estimate
    predicted_mass: dict[str, float]
    measured_mass: dict[str, float]
    curves: Curves


@dataclass(frozen=True)
class Comparison:
    simulation: str
    source: str
    questions: int
    settings: Settings
    seeds: int
    hardest_band: str
    hardest_questions: int
    hardest_start: float
    pool_start: float
    # Over every method and step: of the means over seeds, then of the single runs. None if the share never varies.
    silent_r_squared: float | None
    silent_r_squared_single_runs: float | None
    # Of the means over seeds, and what sampling alone should make it. R² is low where the share hardly moves.
    silent_rms_error: float
    silent_rms_noise: float
    methods: dict[str, MethodResult]
    notes: list[str]


@dataclass(frozen=True)
class _Runs:
    """One method's runs: arrays of seeds by steps, and for masses, of seeds by steps by bands."""

    predicted_silent: Floats
    measured_silent: Floats
    silent_variance: Floats
    hardest: Floats
    pool: Floats
    drawn: Floats
    predicted_mass: Floats
    measured_mass: Floats


def compare(
    pool: Pool,
    names: Sequence[str],
    settings: Settings,
    seeds: Sequence[int],
    on_run: Callable[[], None] = lambda: None,
    save: Path | None = None,
) -> Comparison:
    if not names or not seeds or min(seeds) < 0:
        raise MathforgeError("A simulation needs at least one method and one seed, and seeds start at 0.")
    methods, start = {name: method_named(name) for name in names}, starting_rates(pool.solve_rates)
    bands = band_of(start)
    is_hardest = bands == bands.max()
    runs, saved = {}, SavedRuns(save, pool, settings, names, seeds) if save else None
    for name, method in methods.items():
        per_seed = []
        for seed in seeds:
            steps = train(pool.solve_rates, method, settings, seed)
            steps = saved.recording(name, seed, steps) if saved else steps
            per_seed.append(_record(steps, method, settings.group_size, is_hardest))
            on_run()
        runs[name] = _Runs(*(np.array(column) for column in zip(*per_seed, strict=True)))
    predicted = np.array([run.predicted_silent for run in runs.values()])
    measured = np.array([run.measured_silent for run in runs.values()])
    return Comparison(
        simulation=NOTICE,
        source=pool.source,
        questions=len(start),
        settings=settings,
        seeds=len(seeds),
        hardest_band=BANDS[bands.max()],
        hardest_questions=int(is_hardest.sum()),
        hardest_start=float(start[is_hardest].mean()),
        pool_start=float(start.mean()),
        silent_r_squared=r_squared(measured.mean(axis=1), predicted.mean(axis=1)),
        silent_r_squared_single_runs=r_squared(measured, predicted),
        silent_rms_error=float(np.sqrt(np.mean((measured - predicted).mean(axis=1) ** 2))),
        silent_rms_noise=float(np.sqrt(np.mean([run.silent_variance for run in runs.values()]) / len(seeds))),
        methods={name: _result(run, runs[names[0]], settings) for name, run in runs.items()},
        notes=list(pool.notes),
    )


def r_squared(measured: Floats, predicted: Floats) -> float | None:
    """Of the prediction as it stands: no line is fitted."""
    spread = ((measured - measured.mean()) ** 2).sum()
    return float(1 - ((measured - predicted) ** 2).sum() / spread) if np.ptp(measured) else None


def _record(steps: Iterable[Step], method: Method, size: int, is_hardest: np.ndarray) -> list[Floats]:
    """One run's part of each of `_Runs`' arrays."""
    hardest = np.flatnonzero(is_hardest)
    mass_by_outcome, rows = method.mass_by_outcome(size), []
    for step in steps:
        bands, silent = band_of(step.drawn_rates), silent_rate(step.drawn_rates, size)
        rows.append(
            (
                silent.mean(),
                ((step.right == 0) | (step.right == size)).mean(),
                (silent * (1 - silent)).mean() / len(silent),
                step.pool_rates_after[hardest].mean(),
                step.pool_rates_after.mean(),
                len(step.right),
                band_shares(bands, binomial_chances(step.drawn_rates, size) @ mass_by_outcome),
                band_shares(bands, step.mass),
            )
        )
    return [np.array(column) for column in zip(*rows, strict=True)]


def _result(runs: _Runs, first: _Runs, settings: Settings) -> MethodResult:
    curves = (runs.predicted_silent, runs.measured_silent, runs.hardest, runs.pool)
    # A step with no valid group has no shares to compare.
    had_gradient = runs.measured_mass.any(axis=-1)
    predicted, measured = (
        dict(zip(BANDS, (mass[had_gradient].sum(axis=0) / max(1, had_gradient.sum())).tolist(), strict=True))
        for mass in (runs.predicted_mass, runs.measured_mass)
    )
    return MethodResult(
        rollout_cost=float(runs.drawn.mean() / settings.batch),
        hardest_solve_rate=_estimate(runs.hardest[:, -1]),
        hardest_minus_first_method=_estimate(runs.hardest[:, -1] - first.hardest[:, -1]),
        pool_solve_rate=_estimate(runs.pool[:, -1]),
        predicted_mass=predicted,
        measured_mass=measured,
        curves=Curves(*(curve.mean(axis=0).tolist() for curve in curves)),
    )


def _estimate(per_seed: Floats) -> Estimate:
    seeds = len(per_seed)
    margin = float(stdtrit(seeds - 1, 0.975) * per_seed.std(ddof=1) / np.sqrt(seeds)) if seeds > 1 else None
    return Estimate(float(per_seed.mean()), margin)
