import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mathforge_verl.algorithms import ESTIMATORS, Groups, dgae, dqw, valid_mean_scale
from mathforge_verl.errors import MathforgeError

WORKED = [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]]


def grouped(rewards, correct=None):
    ids = [number for number, group in enumerate(rewards) for _ in group]
    return Groups(ids, np.concatenate(rewards), correct and np.concatenate(correct))


def test_dgae_worked_values():
    expected = [[2, -2 / 3, -2 / 3, -2 / 3], [1, 1, -1, -1], [2 / 3, 2 / 3, 2 / 3, -2], [0] * 4, [0] * 4]
    assert_allclose(dgae(grouped(WORKED)).reshape(5, 4), expected, atol=1e-12)


def test_dqw_worked_values():
    assert_allclose(dqw(grouped(WORKED)), [1.127270, 0.994812, 0.877918, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    "rewards",
    [np.full(7, 0.35, np.float32), [0.1 + 0.2, 0.3, 0.3], [1e6, 1e6 + 0.5], [-1, -1], [1]],
    ids=["float32", "rounding", "relative", "negative", "single"],
)
def test_equal_rewards_give_exactly_zero(rewards):
    groups = grouped([rewards])
    assert not dgae(groups).any()
    assert not dqw(groups).any()
    assert not valid_mean_scale(groups, np.ones(len(rewards))).any()


@pytest.mark.parametrize("seed", range(10))
def test_invariants_on_ragged_shuffled_groups(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 12, size=9)
    ids = np.repeat(np.arange(9), sizes)
    rewards, correct = random.normal(size=len(ids)), random.integers(0, 2, len(ids))
    groups = Groups(ids, rewards, correct)
    assert_allclose(np.bincount(ids, abs(dgae(groups))), sizes)
    weights = dqw(groups, temperature=0.5)
    assert weights.sum() == pytest.approx(9)
    assert weights.max() / weights.min() < math.exp(1 / 0.5)

    order = random.permutation(len(ids))
    shuffled = Groups(np.r_[ids[order], 99, 99], np.r_[rewards[order], 3, 3], np.r_[correct[order], 1, 1])
    weighted = dgae(shuffled) * dqw(shuffled, temperature=0.5)[shuffled.group_of]
    assert_allclose(weighted, np.r_[(dgae(groups) * weights[ids])[order], 0, 0])


def test_shaped_rewards_decide_validity_and_accuracy_decides_weight():
    groups = grouped(
        [[0, 0.1, 0, 0], [1.1, 1, 1, 1], [1, 0.1, 0.1, 0.1]], correct=[[0, 0, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]]
    )
    none_right, all_right, one_right = dqw(groups)
    assert none_right == pytest.approx(all_right)
    assert one_right / all_right == pytest.approx(math.exp(0.75 / 2))


def test_a_tiny_temperature_does_not_overflow():
    assert_array_equal(dqw(grouped(WORKED), temperature=1e-6), [3, 0, 0, 0, 0])


def test_valid_mean_counts_only_valid_groups():
    groups = grouped([[1, 0], [1, 1]])
    assert_allclose(valid_mean_scale(groups, [3, 5, 10, 2]), [20 / 8, 0])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: grouped([[1, np.nan]]), "NaN"),
        (lambda: Groups([0, 0], [1]), "one value a response"),
        (lambda: dqw(grouped(WORKED), temperature=0), "temperature"),
        (lambda: ESTIMATORS["dgea"], "Unknown advantage estimator 'dgea'. Choose from: dgae"),
        (lambda: ESTIMATORS.register("dgae")(dgae), "already registered"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(MathforgeError, match=message):
        action()
