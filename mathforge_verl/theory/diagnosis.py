"""What group size and estimator will do to a pool, from its solve rates alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory import closed_forms as forms
from mathforge_verl.theory.bands import BANDS, band_of, band_shares
from mathforge_verl.theory.methods import method_named, method_names
from mathforge_verl.theory.pool import Pool

GROUP_SIZES = (2, 4, 8, 16, 32, 64, 128)
LARGEST_ADVISED = 4096
# A fit to n responses a question says next to nothing of silence in groups beyond this many times n.
_FURTHEST_EXTRAPOLATION = 4
# The estimators are run on a group of every outcome, which is G² responses.
LARGEST_GROUP_SIZE = 512

_SILENT_SHARES = (0.5, 0.25, 0.1)
_GRADIENT_SHARES = (0.9, 0.95, 0.99)
_UNFIT_SILENT_SHARE, _WASTEFUL_SILENT_SHARE = 0.8, 0.5

_MOST_DISTINCT_RATES = 512
_BINS_A_LOGIT = 32


@dataclass(frozen=True)
class AtGroupSize:
    group_size: int
    silent: float
    all_right: float
    all_wrong: float
    # The pool's E[σ] as a share of its limit. None if no question can give a gradient.
    gradient_kept: float | None
    # For the questions with enough recorded responses: over all subsets of those, and the closed form at k / n.
    subsampled_silent: float | None
    raw_rates_silent: float | None
    subsampled_questions: int


@dataclass(frozen=True)
class Needed:
    share: float
    # None if no size up to `largest_tried` is enough.
    group_size: int | None
    largest_tried: int


@dataclass(frozen=True)
class Shares:
    bands: dict[str, float]
    # Solve rates below 0.1 or above 0.9.
    extremes: float


@dataclass(frozen=True)
class Diagnosis:
    source: str
    questions: int
    mean_solve_rate: float
    # Shares of the questions as recorded, with no fit.
    never_solved: float
    always_solved: float
    group_size: int
    by_group_size: list[AtGroupSize]
    needed_for_silent_share: list[Needed]
    needed_for_gradient_kept: list[Needed]
    question_shares: Shares
    gradient_mass: dict[str, Shares]
    gradient_mass_limit: dict[str, Shares]
    warnings: list[str]
    notes: list[str]


def diagnose(pool: Pool, group_size: int = 8, group_sizes: Sequence[int] = GROUP_SIZES) -> Diagnosis:
    """`group_size` is the one that gradient mass and warnings are for."""
    if not 2 <= group_size <= LARGEST_GROUP_SIZE:
        raise MathforgeError(f"The group size must be from 2 to {LARGEST_GROUP_SIZE}, not {group_size}.")
    if not all(1 <= size <= LARGEST_ADVISED for size in group_sizes):
        raise MathforgeError(f"The group sizes to compare must be from 1 to {LARGEST_ADVISED:,}.")
    # The limit of large groups hangs on rates too near 0 and 1 for a fit to place, so it takes rates as recorded.
    rates, recorded = _Histogram(pool), _Histogram(replace(pool, attempts=None))
    rows = {size: _at_group_size(pool, rates, recorded, size) for size in sorted({group_size, *group_sizes})}
    masses = {name: method_named(name).mass_by_outcome(group_size) for name in method_names()}
    return Diagnosis(
        source=pool.source,
        questions=len(pool.solve_rates),
        mean_solve_rate=float(pool.solve_rates.mean()),
        never_solved=float((pool.solve_rates == 0).mean()),
        always_solved=float((pool.solve_rates == 1).mean()),
        group_size=group_size,
        by_group_size=list(rows.values()),
        needed_for_silent_share=[rates.size_for_silent_share(share) for share in _SILENT_SHARES],
        needed_for_gradient_kept=[recorded.size_for_gradient(share) for share in _GRADIENT_SHARES],
        question_shares=rates.shares(1.0),
        gradient_mass={name: rates.shares(forms.binomial_mean(mass, rates.values)) for name, mass in masses.items()},
        gradient_mass_limit={
            "dr_grpo": recorded.shares(forms.reward_variance(recorded.values)),
            "grpo": recorded.shares(forms.gradient_limit(recorded.values)),
        },
        warnings=_warnings(pool, rows[group_size], rates),
        notes=list(pool.notes),
    )


class _Histogram:
    """A pool's distinct solve rates and the share of questions at each. Very many are merged into narrow bins."""

    def __init__(self, pool: Pool) -> None:
        self.values, self.weights = pool.distribution()
        self.largest = LARGEST_ADVISED
        if pool.attempts is not None:
            self.largest = min(self.largest, int(_FURTHEST_EXTRAPOLATION * np.median(pool.attempts)))
        if len(self.values) > _MOST_DISTINCT_RATES:
            self._merge()

    def _merge(self) -> None:
        with np.errstate(divide="ignore"):
            bins = np.round(_BINS_A_LOGIT * (np.log(self.values) - np.log1p(-self.values)))
        keys = np.stack([bins, band_of(self.values), _is_extreme(self.values)])
        starts = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
        weights = np.add.reduceat(self.weights, starts)
        self.values, self.weights = np.add.reduceat(self.values * self.weights, starts) / weights, weights

    def shares(self, mass: Floats | float) -> Shares:
        weighted = mass * self.weights
        bands = dict(zip(BANDS, band_shares(band_of(self.values), weighted).tolist(), strict=True))
        return Shares(bands, float(weighted[_is_extreme(self.values)].sum() / (weighted.sum() or 1)))

    def silent(self, size: int) -> float:
        return float(self.weights @ forms.silent_rate(self.values, size))

    def gradient_kept(self, size: int) -> float | None:
        limit = self.weights @ forms.gradient_limit(self.values)
        return float(self.weights @ forms.expected_gradient(self.values, size) / limit) if limit else None

    def size_for_silent_share(self, share: float) -> Needed:
        return self._needed(share, lambda size: self.silent(size) <= share)

    def size_for_gradient(self, share: float) -> Needed:
        return self._needed(share, lambda size: (self.gradient_kept(size) or 0) >= share)

    def _needed(self, share: float, is_enough: Callable[[int], bool]) -> Needed:
        (size,) = forms.smallest_groups(lambda _, sizes: is_enough(int(sizes[0])), 1, self.largest).tolist()
        return Needed(share, size or None, self.largest)


def _is_extreme(rates: Floats) -> np.ndarray:
    return np.round(abs(rates - 0.5), 9) > 0.4


def _at_group_size(pool: Pool, rates: _Histogram, recorded: _Histogram, size: int) -> AtGroupSize:
    all_right = float(rates.weights @ forms.all_right_rate(rates.values, size))
    all_wrong = float(rates.weights @ forms.all_wrong_rate(rates.values, size))
    subsampled, raw, questions = None, None, 0
    if pool.attempts is not None and (enough := pool.attempts >= size).any():
        attempts, solved = pool.attempts[enough], pool.solve_rates[enough]
        subsampled = float(forms.subsampled_silent_rate(np.round(solved * attempts), attempts, size).mean())
        raw, questions = float(forms.silent_rate(solved, size).mean()), len(attempts)
    kept = recorded.gradient_kept(size)
    return AtGroupSize(size, all_right + all_wrong, all_right, all_wrong, kept, subsampled, raw, questions)


def _warnings(pool: Pool, row: AtGroupSize, rates: _Histogram) -> list[str]:
    silent = row.silent
    if silent < _WASTEFUL_SILENT_SHARE:
        return []
    fact = f"{silent:.1%} of groups of {row.group_size} will be silent"
    if pool.attempts is not None and row.subsampled_silent is None:
        return [f"By extrapolation, {fact}. To be sure, record {row.group_size} or more responses a question."]
    if silent < _UNFIT_SILENT_SHARE:
        return [f"{fact}, so most rollouts teach nothing. curriculum=online or adarft picks questions that do."]
    if row.all_wrong > 3 * row.all_right:
        verdict, remedy = "This pool is too hard for the model", "Mix in easier questions or use a stronger model."
    elif row.all_right > 3 * row.all_wrong:
        verdict, remedy = "This pool is too easy for the model", "Add harder questions."
    else:
        verdict, remedy = "This pool's questions are too easy or too hard", "Add questions of middling difficulty."
    halving = rates.size_for_silent_share(0.5).group_size
    larger = (
        f"At these solve rates it takes groups of {halving:,} to make half of them valid."
        if halving
        else f"At these solve rates no group size up to {rates.largest:,} makes half of them valid."
    )
    return [f"{verdict}: {fact}, and a silent group gives no gradient. {larger} {remedy}"]
