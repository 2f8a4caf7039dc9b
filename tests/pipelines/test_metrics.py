from itertools import combinations

import numpy as np
import pytest
from scipy.stats import norm

from mathforge_verl.pipelines.metrics import accuracy_metrics, interval, pass_at, question_scores, summarize


def test_pass_at_k_is_the_share_of_subsets_with_a_right_response():
    for right in range(7):
        for k in range(1, 7):
            subsets = combinations([1] * right + [0] * (6 - right), k)
            assert pass_at(k, 6, right) == pytest.approx(np.mean([any(subset) for subset in subsets]))


def test_a_worked_example_in_any_order():
    rows = [("a", 1, "2", 10, 0), ("a", 0, "3", 20, 0), ("a", 0, "3", 30, 0), ("a", 0, None, 40, 1)]
    rows += [("b", 1, "1/2", 4, 0), ("b", 1, "0.5", 4, 0), ("b", 0, "7", 4, 0)]
    for seed in range(3):
        metrics = accuracy_metrics(*zip(*(rows[n] for n in np.random.default_rng(seed).permutation(7)), strict=True))
        assert metrics.pop("accuracy_low") < metrics["accuracy"] < metrics.pop("accuracy_high")
        passes = {"pass@1": 11 / 24, "pass@2": 0.75, "pass@3": 0.875}
        expected = {"accuracy": 11 / 24, **passes, "majority": 0.5, "mean_tokens": 14.5, "cut_off_share": 0.125}
        assert metrics == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answers", "credit"),
    [("R--", 1), ("---", 0), ("Rab", 1 / 3), ("RRaab", 1 / 2), ("Raa", 0), ("ab", 0), ("RRab", 1)],
)
def test_majority_shares_a_tie_and_lets_silence_abstain(answers, credit):
    zeros, votes = [0] * len(answers), [None if answer == "-" else answer for answer in answers]
    assert accuracy_metrics(zeros, [a == "R" for a in answers], votes, zeros, zeros)["majority"] == credit


@pytest.mark.parametrize("answers", [None, [None, None]])
def test_what_is_unknown_is_left_out(answers):
    assert not {"majority", "mean_tokens"} & set(accuracy_metrics("aa", [1, 0], answers, [3, None], [0, 0]))


def test_with_one_response_a_question_the_interval_is_agresti_and_coulls():
    z = norm.ppf(0.975)
    centre = (12 + z**2 / 2) / (30 + z**2)
    margin = z * np.sqrt(centre * (1 - centre) / (30 + z**2))
    assert interval([np.arange(30) < 12]) == pytest.approx((centre - margin, centre + margin))


@pytest.mark.parametrize("shapes", [[(0.1, 0.9, 30)], [(2, 2, 40)], [(0.1, 0.9, 30), (0.5, 0.5, 40), (0.6, 0.2, 500)]])
def test_the_interval_covers_the_mean_of_the_population_of_questions(shapes):
    chance, truth = np.random.default_rng(0), np.mean([a / (a + b) for a, b, _ in shapes])
    draws = ([chance.binomial(32, chance.beta(*shape)) / 32 for shape in shapes] for _ in range(500))
    assert 0.93 < np.mean([low <= truth <= high for low, high in map(interval, draws)]) < 0.999


def test_benchmarks_weigh_the_same_and_only_shared_metrics_are_averaged():
    small = question_scores("aa", [1, 1], None, [1, 1], [0, 0])
    large = question_scores("abcd", [0] * 4, None, [3] * 4, [0] * 4)
    average = summarize([small, large])
    assert (average["accuracy"], average["mean_tokens"], "pass@2" in average) == (0.5, 2, False)
