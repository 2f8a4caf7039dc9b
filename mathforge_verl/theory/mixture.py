"""The spread of true solve rates behind counts of right answers.

k / n is no stand-in when n is small: it calls a question with 0 of 8 right unsolvable, at any group size.
"""

import numpy as np

from mathforge_verl.algorithms.groups import Floats

_GRID_POINTS = 500
# Stopping short of the maximum keeps the fit smooth where the counts say little.
_ITERATIONS = 300


def arcsine_rates(count: int) -> Floats:
    """Evenly spaced quantiles of Beta(1/2, 1/2), which is crowded at both ends as real pools are."""
    return np.sin((np.arange(count) + 0.5) / count * np.pi / 2) ** 2


def fit_solve_rates(right: Floats, attempts: Floats) -> tuple[Floats, Floats]:
    """Rising solve rates, and the share of questions at each: a binomial mixture, fitted by EM."""
    (right, attempts), counts = np.unique([right, attempts], axis=1, return_counts=True)
    rates = arcsine_rates(_GRID_POINTS)
    log_likelihood = np.outer(right, np.log(rates)) + np.outer(attempts - right, np.log1p(-rates))
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    shares, observed = np.full(len(rates), 1 / len(rates)), counts / counts.sum()
    for _ in range(_ITERATIONS):
        shares *= (observed / (likelihood @ shares)) @ likelihood
    return rates, shares
