"""A pool of questions, as its solve rates."""

from dataclasses import dataclass, replace

import numpy as np

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory.mixture import arcsine_rates, fit_solve_rates


@dataclass(frozen=True)
class Pool:
    solve_rates: Floats
    source: str
    # How many recorded responses each solve rate comes from, where they are known one by one.
    attempts: Floats | None = None
    notes: tuple[str, ...] = ()

    def distribution(self) -> tuple[Floats, Floats]:
        """Rising solve rates and the share of questions at each, less the noise of counting few responses."""
        if self.attempts is not None:
            return fit_solve_rates(np.round(self.solve_rates * self.attempts), self.attempts)
        rates, counts = np.unique(self.solve_rates, return_counts=True)
        return rates, counts / counts.sum()

    def at_most(self, questions: int) -> "Pool":
        """Evenly spaced quantiles of `distribution`, unless the pool's own rates will do."""
        total = len(self.solve_rates)
        if total <= questions and self.attempts is None:
            return self
        if questions < 1:
            raise MathforgeError(f"A pool needs at least one question, not {questions}.")
        (rates, shares), count = self.distribution(), min(total, questions)
        chosen = rates[np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)]
        note = f"{count:,} questions, evenly spaced by solve rate, stand for the pool's {total:,}."
        return replace(self, solve_rates=chosen, attempts=None, notes=(*self.notes, note))


def made_up_pool(questions: int = 10_000) -> Pool:
    return Pool(arcsine_rates(questions), "a made-up pool, Beta(1/2, 1/2)")
