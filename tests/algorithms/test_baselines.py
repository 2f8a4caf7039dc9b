import numpy as np
import pytest
from numpy.testing import assert_allclose

from mathforge_verl.algorithms import ESTIMATORS, Groups, dqw, dr_grpo, gpg_alpha, grpo, grpo_ad, maxrl, rloo
from mathforge_verl.errors import MathforgeError
from tests.algorithms.test_dgpo_parts import WORKED, grouped


def ragged(seed):
    """Shuffled groups of 1 to 9 responses, with shaped rewards in some and equal rewards in others."""
    random = np.random.default_rng(seed)
    ids = random.permutation(np.repeat(np.arange(30), random.integers(1, 10, 30)))
    correct = random.random(len(ids)) < random.random(30)[ids]
    return ids, correct + random.random(len(ids)) * (ids % 2), correct


@pytest.mark.parametrize(
    ("estimator", "right", "wrong"),
    [
        (grpo, [1.5, 0.866025, 0.5], [-0.5, -0.866025, -1.5]),
        (grpo_ad, [2.238957, 1.226773, 0.475], [-0.475, -1.226773, -2.238957]),
        (maxrl, [3, 1, 1 / 3], [-1, -1, -1]),
        (dr_grpo, [0.75, 0.5, 0.25], [-0.25, -0.5, -0.75]),
        (rloo, [1, 2 / 3, 1 / 3], [-1 / 3, -2 / 3, -1]),
    ],
)
def test_worked_values(estimator, right, wrong):
    expected = np.where(WORKED, np.c_[[*right, 0, 0]], np.c_[[*wrong, 0, 0]])
    assert_allclose(estimator(grouped(WORKED)).reshape(5, 4), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_grpo_rloo_and_dr_grpo_equal_verls(seed):
    import torch
    from verl.trainer.ppo import core_algos

    ids, rewards, _ = ragged(seed)
    rewards[ids == 4] *= 1e-5  # A std this small shows veRL's epsilon.
    groups = Groups(ids, rewards)

    def verls(function, **options):
        return function(torch.tensor(rewards)[:, None], torch.ones(len(ids), 1), ids, **options)[0][:, 0].numpy()

    assert_allclose(grpo(groups), verls(core_algos.compute_grpo_outcome_advantage), rtol=1e-7, atol=1e-9)
    assert_allclose(rloo(groups), verls(core_algos.compute_rloo_outcome_advantage), rtol=1e-9, atol=1e-12)
    unscaled = verls(core_algos.compute_grpo_outcome_advantage, norm_adv_by_std_in_grpo=False)
    assert_allclose(dr_grpo(groups), unscaled * (groups.sizes > 1)[groups.group_of], atol=1e-12)


@pytest.mark.parametrize("name", list(ESTIMATORS))
def test_order_and_silent_groups_change_nothing(name):
    ids, rewards, correct = ragged(0)
    order = np.random.default_rng(1).permutation(len(ids))
    constant = np.full(7, 0.35, np.float32)
    more = Groups(np.r_[ids[order], [99] * 7], np.r_[rewards[order], constant], np.r_[correct[order], [0] * 7])
    advantages = ESTIMATORS[name](more)
    assert_allclose(advantages[:-7], ESTIMATORS[name](Groups(ids, rewards, correct))[order], atol=1e-12)
    assert not advantages[-7:].any()


def test_grpo_ad_takes_its_weight_from_accuracy_and_its_sign_from_the_reward():
    shaped = grouped([[1, -1, -1, -1]], correct=[[1, 0, 0, 0]])
    assert_allclose(grpo_ad(shaped), [2.238957, -0.475, -0.475, -0.475], atol=1e-5)


def test_gpg_alpha_counts_groups():
    groups = grouped([[1] * right + [0] * (8 - right) for right in (8, 8, 0, 4)])
    assert gpg_alpha(groups).tolist() == [4] * 4
    assert np.isfinite(gpg_alpha(grouped([[0, 0]]))).all()


@pytest.mark.parametrize(
    ("part", "message"), [(grpo_ad, "Accuracy must be from 0 to 1"), (dqw, "Accuracy must"), (maxrl, "0 or more")]
)
def test_a_negative_reward_is_refused_where_it_would_mislead(part, message):
    with pytest.raises(MathforgeError, match=message):
        part(grouped([[1, 1, 1, -1]]))
