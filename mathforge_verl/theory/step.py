"""The diagnostics that each training step logs."""

import numpy as np
from numpy.typing import ArrayLike

from mathforge_verl.algorithms import Groups
from mathforge_verl.curricula.scale import is_failure_percentage
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory.bands import BANDS, band_of, band_shares
from mathforge_verl.theory.closed_forms import all_right_rate, all_wrong_rate


def step_metrics(
    groups: Groups, advantages: ArrayLike, difficulties: ArrayLike, pool_range: tuple[float, float] | None = None
) -> dict[str, float]:
    """The silent share that known solve rates predict, and each difficulty band's share of Σ|A|.

    Takes a final advantage for each response and a difficulty for each group, NaN where unknown. `pool_range` is the
    pool's lowest and highest difficulty; without it the step's own decide the scale. Difficulties that are labels
    predict nothing, and are banded by their place in that range. A group with none is banded by its own accuracy.
    """
    advantages, difficulties = np.asarray(advantages, dtype=np.float64), np.asarray(difficulties, dtype=np.float64)
    if advantages.shape != groups.rewards.shape or difficulties.shape != groups.sizes.shape:
        raise MathforgeError("Step metrics need one advantage a response and one difficulty a group.")
    known, ease = np.isfinite(difficulties), groups.accuracy.copy()
    metrics = {"groups/known_difficulty_share": known.mean()}
    if known.any():
        lowest, highest = pool_range or (difficulties[known].min(), difficulties[known].max())
        if is_failure_percentage(lowest, highest):
            ease[known] = 1 - difficulties[known] / 100
            all_right = all_right_rate(ease[known], groups.sizes[known]).mean()
            all_wrong = all_wrong_rate(ease[known], groups.sizes[known]).mean()
            metrics["groups/predicted_silent_share"] = all_right + all_wrong
            metrics["groups/predicted_all_right_share"] = all_right
            metrics["groups/predicted_all_wrong_share"] = all_wrong
        elif lowest < highest:
            ease[known] = (highest - difficulties[known]) / (highest - lowest)
    shares = band_shares(band_of(ease)[groups.group_of], abs(advantages))
    metrics.update({f"gradient_mass/{band}": share for band, share in zip(BANDS, shares, strict=True)})
    return {name: float(value) for name, value in metrics.items()}
