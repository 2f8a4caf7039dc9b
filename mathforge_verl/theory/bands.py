"""Five bands of difficulty."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathforge_verl.algorithms.groups import Floats

# Fifths of the solve rate: above 0.8, above 0.6, and so on down to 0.2 or less.
BANDS = ("easiest", "easy", "medium", "hard", "hardest")
BAND_LABELS = ("easiest\n> 0.8", "easy\n0.6–0.8", "medium\n0.4–0.6", "hard\n0.2–0.4", "hardest\n≤ 0.2")


def band_of(solve_rates: ArrayLike) -> NDArray[np.intp]:
    # Rounded so that 1 − 0.8 falls on its edge and not just below it.
    fifths = np.round((1 - np.asarray(solve_rates, dtype=np.float64)) * len(BANDS), 9)
    return np.clip(fifths.astype(np.intp), 0, len(BANDS) - 1)


def band_shares(bands: NDArray[np.intp], mass: ArrayLike) -> Floats:
    """Each band's share of the mass, or zeros if there is none."""
    totals = np.bincount(bands, weights=np.asarray(mass, dtype=np.float64), minlength=len(BANDS))
    return totals / (totals.sum() or 1.0)
