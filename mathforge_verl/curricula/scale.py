"""What a pool's difficulties mean."""

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError

# MATH levels end at 5, contest ratings at 10 and school years at about 12.
HIGHEST_LABEL = 20


def is_failure_percentage(lowest: float, highest: float) -> bool:
    """Whether a pool's difficulties, from `lowest` to `highest`, are read as 100 · (1 − solve rate)."""
    return lowest >= 0 and HIGHEST_LABEL < highest <= 100


def require_known(difficulties: Floats, curriculum: str) -> None:
    if unknown := (~np.isfinite(difficulties)).sum():
        raise MathforgeError(
            f"{curriculum} needs a difficulty for every question (extra_info.difficulty), and {unknown:,} of "
            f"{len(difficulties):,} have none. Add them, or use curriculum=online, which needs none."
        )
