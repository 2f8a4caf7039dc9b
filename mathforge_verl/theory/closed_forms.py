"""What a group of G responses with 0/1 rewards gives at solve rate p (Bay and Yearick, arXiv:2607.00152).

Every function takes scalars or arrays that broadcast together, and returns a scalar for scalars.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError

Counts = NDArray[np.int64]

# Sums over a group's outcomes take time and memory in proportion to G.
LARGEST_GROUP = 2**20

_CELLS_AT_ONCE = 2**20


def per_prompt_gradient(k: ArrayLike, G: ArrayLike) -> Any:
    """σ = √(k(G − k)) / G: GRPO's update is σ · (mean score of the k right responses − that of the wrong)."""
    size, right = _sizes(G), np.asarray(k, dtype=np.float64)
    _require((right >= 0) & (right <= size), right, "k must be from 0 to G")
    return np.sqrt(right * (size - right)) / size


def all_right_rate(p: ArrayLike, G: ArrayLike) -> Any:
    return _rates(p) ** _sizes(G)


def all_wrong_rate(p: ArrayLike, G: ArrayLike) -> Any:
    return (1 - _rates(p)) ** _sizes(G)


def silent_rate(p: ArrayLike, G: ArrayLike) -> Any:
    """p^G + (1 − p)^G: the chance that a group teaches nothing."""
    return all_right_rate(p, G) + all_wrong_rate(p, G)


def expected_gradient(p: ArrayLike, G: ArrayLike) -> Any:
    """E[σ] for k ~ Binomial(G, p), exactly."""
    rates, sizes = np.broadcast_arrays(_rates(p), _sizes(G))
    expected = np.empty(rates.shape)
    for size in np.unique(sizes):
        chosen = sizes == size
        expected[chosen] = binomial_mean(per_prompt_gradient(_outcomes(size), size), rates[chosen])
    return expected[()]


def gradient_limit(p: ArrayLike) -> Any:
    """√(p(1 − p)): what E[σ] tends to as G grows, and a question's gradient mass under GRPO."""
    return np.sqrt(reward_variance(p))


def reward_variance(p: ArrayLike) -> Any:
    """p(1 − p): a question's gradient mass under Dr.GRPO."""
    rates = _rates(p)
    return rates * (1 - rates)


def attenuation(p: ArrayLike, G: ArrayLike) -> Any:
    """1 − 1 / (8Gp(1 − p)): E[σ] as a share of its limit, to first order. It needs Gp(1 − p) well above 1."""
    return 1 - 1 / (8 * _sizes(G) * reward_variance(_mixed_rates(p)))


def group_size_for_epsilon(epsilon: ArrayLike, p: ArrayLike) -> Any:
    """⌈1 / (8εp(1 − p))⌉, the G at which `attenuation` is 1 − ε. `exact_group_size` is larger, most so near 0 and 1."""
    size = 1 / (8 * _losses(epsilon) * reward_variance(_mixed_rates(p)))
    _require(size < 2.0**63, size, "The group size must fit in 64 bits")
    # A whole number such as 1 / (8 · 0.01 · 0.25) may come out a rounding error too high.
    return _plain(np.ceil(size * (1 - 1e-14)).astype(np.int64))


def exact_group_size(epsilon: ArrayLike, p: ArrayLike) -> Any:
    """The smallest G whose E[σ] is at least 1 − ε of its limit."""
    losses, rates = np.broadcast_arrays(_losses(epsilon), _mixed_rates(p))
    wanted = ((1 - losses) * gradient_limit(rates) * (1 - 1e-14)).ravel()
    # σ is concave in k / G, so E[σ] rises with G.
    sizes = smallest_groups(
        lambda cases, sizes: expected_gradient(rates.flat[cases], sizes) >= wanted[cases], rates.size, LARGEST_GROUP
    )
    for case in np.flatnonzero(sizes == 0):
        raise MathforgeError(
            f"At p = {rates.flat[case]:g}, ε = {losses.flat[case]:g} needs a group of over {LARGEST_GROUP:,} responses."
        )
    return _plain(sizes.reshape(rates.shape))


def arcsine_objective(p: ArrayLike) -> Any:
    """2 · arcsin √p: what GRPO climbs, where Dr.GRPO climbs p."""
    return 2 * np.arcsin(np.sqrt(_rates(p)))


def difficulty_weight(p: ArrayLike) -> Any:
    """1 / √(p(1 − p)): the slope of `arcsine_objective`, which is GRPO's extra weight on a question."""
    with np.errstate(divide="ignore"):
        return 1 / gradient_limit(p)


def centring_factor(G: ArrayLike) -> Any:
    """(G − 1) / G: r − mean is RLOO's advantage times this."""
    return 1 - 1 / _sizes(G)


def grpo_total_advantage(p: ArrayLike, G: ArrayLike) -> Any:
    """Σ|A| = 2G√(p(1 − p)) for a group with accuracy p, under GRPO with the population std."""
    return 2 * _sizes(G) * gradient_limit(p)


def dgae_total_advantage(p: ArrayLike, G: ArrayLike) -> Any:
    """Σ|A| = G for every valid group under DGAE, whatever its accuracy p (Dai et al., arXiv:2601.20614)."""
    return _sizes(G) * (reward_variance(p) > 0)


def subsampled_silent_rate(k: ArrayLike, n: ArrayLike, G: int) -> Any:
    """(C(k, G) + C(n − k, G)) / C(n, G): the silent share of all subsets of G among n responses, k of them right.

    It estimates `silent_rate` without bias, whereas silent_rate(k / n, G) is too high.
    """
    responses, right = _sizes(n), np.asarray(k, dtype=np.float64)
    _require((right >= 0) & (right <= responses), right, "k must be from 0 to n")
    _require(responses >= _sizes(G), responses, f"n must be at least G = {G}")
    all_right = all_wrong = np.ones(np.broadcast(right, responses).shape)
    for drawn in range(int(G)):
        all_right = all_right * np.maximum(0, right - drawn) / (responses - drawn)
        all_wrong = all_wrong * np.maximum(0, responses - right - drawn) / (responses - drawn)
    return all_right + all_wrong


def binomial_mean(values: ArrayLike, p: ArrayLike) -> Floats:
    """E[values[k]] for k ~ Binomial(G, p), where `values` has G + 1 rows."""
    values, rates = np.asarray(values, dtype=np.float64), _rates(p)
    distinct, position = np.unique(rates, return_inverse=True)
    pieces = np.array_split(distinct, max(1, math.ceil(len(distinct) * len(values) / _CELLS_AT_ONCE)))
    means = np.concatenate([binomial_chances(piece, len(values) - 1) @ values for piece in pieces])
    return means[position.reshape(rates.shape)]


def binomial_chances(p: ArrayLike, G: int) -> Floats:
    """P(k right of G), for k = 0 … G along a new last axis. Importing scipy.stats would take a second."""
    rates, right = _rates(p)[..., None], _outcomes(G)
    log_choices = np.concatenate([[0], np.cumsum(np.log(right[:0:-1] / right[1:]))])
    with np.errstate(divide="ignore", invalid="ignore"):
        log_right, log_wrong = right * np.log(rates), (G - right) * np.log1p(-rates)
    log_right[..., 0] = log_wrong[..., -1] = 0  # 0 · log 0
    chances = np.exp(log_choices + log_right + log_wrong)
    return chances / chances.sum(-1, keepdims=True)


def smallest_groups(is_enough: Callable[[Counts, Counts], Any], count: int, largest: int) -> Counts:
    """For each of `count` cases, the first G from 2 to `largest` that is enough, or 0. Every larger one must be too.

    `is_enough` gets the numbers of some cases, and a G for each.
    """
    too_small, enough = np.ones(count, np.int64), np.zeros(count, np.int64)
    while len(cases := np.flatnonzero((too_small < largest) & (enough != too_small + 1))):
        below, above = too_small[cases], enough[cases]
        # Doubling first, because a trial's cost grows with G.
        sizes = np.where(above > 0, (below + above) // 2, np.minimum(2 * below, largest))
        passed = is_enough(cases, sizes)
        too_small[cases], enough[cases] = np.where(passed, below, sizes), np.where(passed, sizes, above)
    return enough


def _outcomes(size: float) -> Floats:
    if size > LARGEST_GROUP:
        raise MathforgeError(f"G can be at most {LARGEST_GROUP:,} here, not {size:,.0f}.")
    return np.arange(size + 1, dtype=np.float64)


def _rates(p: ArrayLike) -> Floats:
    rates = np.asarray(p, dtype=np.float64)
    _require((rates >= 0) & (rates <= 1), rates, "A solve rate p must be from 0 to 1")
    return rates


def _mixed_rates(p: ArrayLike) -> Floats:
    rates = np.asarray(p, dtype=np.float64)
    _require((rates > 0) & (rates < 1), rates, "A group of any size has a gradient only if p is between 0 and 1")
    return rates


def _losses(epsilon: ArrayLike) -> Floats:
    losses = np.asarray(epsilon, dtype=np.float64)
    _require((losses > 0) & (losses < 1), losses, "ε must be between 0 and 1")
    return losses


def _sizes(size: ArrayLike) -> Floats:
    sizes = np.asarray(size, dtype=np.float64)
    is_whole = np.isfinite(sizes) & (sizes == np.floor(sizes))
    _require(is_whole & (sizes >= 1), sizes, "A group size must be a whole number from 1")
    return sizes


def _require(holds: NDArray[np.bool_], values: Floats, rule: str) -> None:
    if not holds.all():
        raise MathforgeError(f"{rule}, not {np.broadcast_to(values, holds.shape)[~holds][0]:g}.")


def _plain(counts: NDArray[np.int64]) -> Any:
    """JSON and Hydra refuse NumPy's integers."""
    return counts if counts.ndim else int(counts)
