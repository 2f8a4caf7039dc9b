"""A pool of questions, as its solve rates."""

from dataclasses import dataclass, replace

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError


@dataclass(frozen=True)
class Pool:
    solve_rates: Floats
    source: str
    # How many recorded responses each solve rate comes from, where they are known one by one.
    attempts: Floats | None = None
    notes: tuple[str, ...] = ()

    def at_most(self, questions: int) -> "Pool":
        """Evenly spaced by rank, which keeps the shape of the pool."""
        total = len(self.solve_rates)
        if total <= questions:
            return self
        if questions < 1:
            raise MathforgeError(f"A pool needs at least one question, not {questions}.")
        ranks = ((np.arange(questions) + 0.5) * total / questions).astype(np.intp)
        note = f"{questions:,} questions, evenly spaced by solve rate, stand for the pool's {total:,}."
        return replace(self, solve_rates=np.sort(self.solve_rates)[ranks], attempts=None, notes=(*self.notes, note))


def made_up_pool(questions: int = 10_000) -> Pool:
    """Evenly spaced quantiles of Beta(1/2, 1/2): like real pools, it is crowded at both ends."""
    rates = np.sin((np.arange(questions) + 0.5) / questions * np.pi / 2) ** 2
    return Pool(rates, "a made-up pool, Beta(1/2, 1/2)")
