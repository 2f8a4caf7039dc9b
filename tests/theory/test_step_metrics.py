import numpy as np
import pytest

from mathforge_verl.algorithms import Groups, dgae
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory import step_metrics
from mathforge_verl.theory.bands import BANDS

# Three groups of 4, 4 and 2, interleaved, with accuracies 1/4, 3/4 and 1/2.
GROUPS = Groups(list("abcabcabab"), [1, 1, 1, 0, 1, 0, 0, 1, 0, 0])


def measure(difficulties, pool_range=None, advantages=None):
    metrics = step_metrics(GROUPS, dgae(GROUPS) if advantages is None else advantages, difficulties, pool_range)
    assert all(type(value) is float for value in metrics.values())
    return metrics, [metrics[f"gradient_mass/{band}"] for band in BANDS]


def test_percentages_predict_silence_at_each_groups_own_size():
    metrics, mass = measure([80, 0, 50])
    assert metrics["groups/predicted_all_right_share"] == pytest.approx((0.2**4 + 1 + 0.25) / 3)
    assert metrics["groups/predicted_all_wrong_share"] == pytest.approx((0.8**4 + 0 + 0.25) / 3)
    assert metrics["groups/predicted_silent_share"] == pytest.approx((0.2**4 + 0.8**4 + 1.5) / 3)
    assert mass == pytest.approx([0.4, 0, 0.2, 0, 0.4])


def test_the_pool_decides_whether_small_difficulties_are_labels():
    labels, mass = measure([5, 2, 3], pool_range=(1, 5))
    assert "groups/predicted_silent_share" not in labels
    assert mass == pytest.approx([0, 0.4, 0.2, 0, 0.4])
    percentages, mass = measure([5, 2, 3], pool_range=(0, 100))
    assert percentages["groups/predicted_silent_share"] > 0.8
    assert mass == pytest.approx([1, 0, 0, 0, 0])


def test_accuracy_stands_in_for_an_unknown_difficulty():
    metrics, mass = measure([np.nan] * 3, pool_range=(np.nan, np.nan))
    assert "groups/predicted_silent_share" not in metrics
    assert mass == pytest.approx([0, 0.4, 0.2, 0.4, 0])
    metrics, mass = measure([np.nan, np.nan, 100])
    assert (metrics["groups/predicted_silent_share"], metrics["groups/known_difficulty_share"]) == (1, 1 / 3)
    assert mass == pytest.approx([0, 0.4, 0, 0.4, 0.2])


def test_a_step_with_no_gradient_has_no_mass():
    assert measure([80, 0, 50], advantages=np.zeros(10))[1] == [0] * 5


def test_a_difficulty_a_response_is_refused():
    with pytest.raises(MathforgeError, match="one difficulty a group"):
        measure([50] * 10)
