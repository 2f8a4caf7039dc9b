"""Draws a pool with one of the five difficulty distributions of AdaRFT (Shi et al., arXiv:2504.05520)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mathforge_verl.errors import MathforgeError

POOL_SIZE = 10_000

Band = tuple[float, float, int]  # least and greatest difficulty, and rows in a thousand


def _tenths(weights: Sequence[int]) -> list[Band]:
    tops = [*(float(np.nextafter(top, 0)) for top in range(10, 100, 10)), 100.0]
    return list(zip(range(0, 100, 10), tops, weights, strict=True))


# The two skews are the histograms of the authors' published pools.
DISTRIBUTIONS: dict[str, list[Band]] = {
    "skew-easy": _tenths([341, 171, 110, 92, 67, 60, 54, 46, 37, 22]),
    "skew-difficult": _tenths([13, 25, 29, 37, 38, 47, 63, 80, 122, 546]),
    "uniform": _tenths([100] * 10),
    "easy-extreme": [(0, 15, 1000)],
    "hard-extreme": [(97, 100, 1000)],
}


def draw(difficulties: NDArray[np.float64], name: str, size: int | None, seed: int) -> NDArray[np.bool_]:
    """No row is drawn twice, and none whose difficulty is NaN. With no `size`, as many as fit, up to `POOL_SIZE`."""
    if np.isnan(difficulties).all():
        raise MathforgeError(
            "No row has a difficulty to draw by. Name a column that runs from 0 to 100 with --difficulty-key."
        )
    bands = DISTRIBUTIONS[name]
    members = [np.flatnonzero((difficulties >= least) & (difficulties <= greatest)) for least, greatest, _ in bands]
    weights = np.array([weight for _, _, weight in bands])
    fitting = np.array([len(rows) for rows in members]) * 1000 // weights
    scarcest = int(fitting.argmin())
    size = size or max(1, min(POOL_SIZE, int(fitting[scarcest])))
    if size > fitting[scarcest]:
        least, greatest, _ = bands[scarcest]
        raise MathforgeError(
            f"{len(members[scarcest]):,} rows have a difficulty from {least:.0f} to {greatest:.0f}, so the {name} "
            f"distribution can have at most {fitting[scarcest]:,} rows."
        )
    counts, remainders = np.divmod(size * weights, 1000)
    counts[np.argsort(-remainders, kind="stable")[: size - counts.sum()]] += 1
    chance, drawn = np.random.default_rng(seed), np.zeros(len(difficulties), bool)
    for rows, count in zip(members, counts, strict=True):
        drawn[chance.choice(rows, count, replace=False)] = True
    return drawn
