import numpy as np
import pytest
from scipy import stats

from mathforge_verl.reports.statistics import HIGHER, LOWER, ONE_SEED, over_questions, over_seeds, verdict

TRIALS = 2000


def test_the_interval_is_students():
    ours, theirs = np.array([0.5, 0.62, 0.55, 0.7]), np.array([0.45, 0.5, 0.52, 0.6])
    for comparisons in (1, 4):
        found = over_seeds(ours - theirs, 0.001, comparisons, least=-1)
        expected = stats.ttest_rel(ours, theirs).confidence_interval(1 - 0.05 / comparisons)
        assert (found.low, found.high, found.unit, found.count) == (*map(pytest.approx, expected), "seeds", 4)


def share_called_different(seeds, arms, questions, spread, gain=0.0):
    """Seeds differ by `spread`, partly in the same way for every arm, and each question is a coin toss."""
    random = np.random.default_rng(0)
    rates = 0.4 + spread * (random.normal(size=(TRIALS, 1, seeds)) + random.normal(size=(TRIALS, arms, seeds)))
    rates[:, 1:] += gain
    accuracies = random.binomial(questions, rates.clip(0, 1)) / questions
    return np.mean(
        [
            any(verdict(over_seeds(arm - baseline, 1 / questions, arms - 1, -1)) in (HIGHER, LOWER) for arm in others)
            for baseline, *others in accuracies
        ]
    )


@pytest.mark.parametrize("seeds", [2, 3, 10])
@pytest.mark.parametrize("arms", [2, 5])
@pytest.mark.parametrize(("questions", "spread"), [(4, 0), (30, 0), (30, 0.05), (500, 0.02)])
def test_identical_methods_are_rarely_called_different(seeds, arms, questions, spread):
    # 5%, and two standard errors of this simulation.
    assert share_called_different(seeds, arms, questions, spread) < 0.06


def test_a_real_gain_is_found():
    assert share_called_different(seeds=5, arms=2, questions=500, spread=0.02, gain=0.1) > 0.9


def test_one_seed_allows_no_claim():
    assert verdict(over_seeds([0.9], 0.01)) == ONE_SEED
    assert verdict(over_questions([np.ones(1000)], 1)) == ONE_SEED


def test_an_interval_over_questions_covers_the_true_difference():
    random = np.random.default_rng(0)
    draws = random.choice([-1, 0, 1], (TRIALS, 70), p=[0.05, 0.8, 0.15])
    found = [over_questions([draw[:30], draw[30:]], 1) for draw in draws]
    assert 0.94 < np.mean([each.low <= 0.1 <= each.high for each in found]) < 0.995
