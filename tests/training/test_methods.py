"""Each method's file, through veRL's estimators and losses, against its formula."""

import numpy as np
import pytest
import torch
from verl import DataProto
from verl.trainer.ppo.core_algos import get_policy_loss_fn
from verl.trainer.ppo.ray_trainer import compute_advantage
from verl.utils.config import omega_conf_to_dataclass

from mathforge_verl.algorithms import Groups
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.accuracy import accuracy_of
from mathforge_verl.training.compose import compose
from mathforge_verl.training.parts import mean_factors, question_weights
from mathforge_verl.training.resampling import more_questions

REWARDS = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]], dtype=float)
TOKENS = np.random.default_rng(0).integers(1, 8, REWARDS.shape)
LIMIT = 10

P = REWARDS.mean(1, keepdims=True)
VALID = (P % 1 != 0).ravel()
CENTRED = REWARDS - P
GRPO = CENTRED / (REWARDS.std(1, ddof=1, keepdims=True) + 1e-6)
DGAE = CENTRED / np.maximum(abs(CENTRED).mean(1, keepdims=True), 1e-9)
DQW = 3 * np.exp(-P / 2) / np.exp(-P[VALID] / 2).sum()
BY_ACCURACY = 0.4 + 1.1 / (1 + np.exp(10 * (np.where(CENTRED > 0, P, 1 - P) - 0.75)))

# Minus the loss's gradient in each of a response's log-probs, at the first update.
FORMULAS = {
    "grpo": GRPO / TOKENS.sum(),
    "dapo": GRPO / TOKENS.sum(),
    "dr_grpo": CENTRED / (20 * LIMIT),
    "gspo": GRPO / (20 * TOKENS),
    "gpg": 5 / 3 * CENTRED / TOKENS.sum(),
    "grpo_ad": GRPO * BY_ACCURACY / TOKENS.sum(),
    "maxrl": CENTRED / np.maximum(P, 1e-9) / TOKENS.sum(),
    "rloo": CENTRED * 4 / 3 / TOKENS.sum(),
    "dgpo_valid_mean": GRPO / TOKENS[VALID].sum(),
    "dgpo_dgae": DGAE / TOKENS[VALID].sum(),
    **dict.fromkeys(("dgpo", "dgpo_gpg", "dgpo_dapo"), DQW * DGAE / TOKENS[VALID].sum()),
    "dgpo_gspo": DQW * DGAE / (12 * TOKENS),
}


@pytest.mark.parametrize("method", FORMULAS)
def test_the_gradient_follows_the_formula(method):
    config = compose([f"method={method}", f"data.max_response_length={LIMIT}"])
    ids, mask = np.repeat(list("abcde"), 4).astype(object), torch.arange(8) < torch.tensor(TOKENS).view(-1, 1)
    rewards = torch.tensor(REWARDS).view(-1, 1) * (torch.arange(8) == 0)
    data = DataProto.from_dict({"token_level_rewards": rewards.float(), "response_mask": mask.long()}, {"uid": ids})
    algorithm = config.algorithm
    data = compute_advantage(
        data, algorithm.adv_estimator, norm_adv_by_std_in_grpo=algorithm.norm_adv_by_std_in_grpo, config=algorithm
    )
    groups = Groups(ids, REWARDS.ravel())
    factors = question_weights(config, groups) * mean_factors(config, groups, TOKENS.ravel())
    advantages = data.batch["advantages"] * torch.tensor(factors[groups.group_of])[:, None]

    actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
    actor.global_batch_info["loss_scale_factor"] = actor.loss_scale_factor
    log_probs = torch.zeros(mask.shape, requires_grad=True)
    loss, _ = get_policy_loss_fn(actor.policy_loss.loss_mode)(
        log_probs.detach(), log_probs, advantages, mask, actor.loss_agg_mode, actor
    )
    loss.backward()
    np.testing.assert_allclose(-log_probs.grad[:, 0], FORMULAS[method].ravel(), rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("method", ["grpo", "dr_grpo", "rloo"])
def test_rounding_gives_a_silent_group_no_advantage(method):
    groups = Groups(np.repeat([0, 1], 8), np.float32([0.1] * 15 + [1]), np.arange(16) == 15)
    assert mean_factors(compose([f"method={method}"]), groups, np.ones(16)).tolist() == [0, 1]
    with_kl = compose([f"method={method}", "algorithm.use_kl_in_reward=true"])
    assert mean_factors(with_kl, groups, np.ones(16)).tolist() == [1, 1]


def test_dapo_and_gspo_have_their_papers_settings():
    for method, clips in {"dapo": (0.2, 0.28), "gspo": (3e-4, 4e-4)}.items():
        for name in (method, f"dgpo_{method}"):
            actor = compose([f"method={name}", "actor_rollout_ref.actor.clip_ratio=0.2"]).actor_rollout_ref.actor
            assert (actor.clip_ratio_low, actor.clip_ratio_high) == clips
    config = compose(["method=dapo", "data.max_response_length=20480"])
    assert config.reward.reward_kwargs.overlong_buffer_cfg.len == 4096
    assert (config.algorithm.filter_groups.enable, config.algorithm.filter_groups.metric) == (True, "acc")


def test_resampling_draws_what_is_missing_up_to_its_cap():
    config = compose(["method=dapo", "data.train_batch_size=100", "algorithm.filter_groups.max_num_gen_batches=3"])
    draws = [more_questions(config, *counts, 0.5) for counts in ((100, 100), (100, 80), (100, 0), (250, 50))]
    assert draws == [0, 30, 100, 50]
    with pytest.raises(MathforgeError, match=r"cap of 300 questions .* 0 of the 100 valid groups .* all wrong"):
        more_questions(config, 300, 0, accuracy=0)


@pytest.mark.parametrize(
    ("result", "threshold", "accuracy"),
    [
        *((1.0, None, 1), (False, None, 0), ({"score": -1, "acc": np.False_}, None, 0)),
        *((-1, 1, 0), (1, 1, 1), (0.1, 0.5, 0), ({"score": 0.9}, 0.5, 1)),
    ],
)
def test_accuracy(result, threshold, accuracy):
    assert accuracy_of(result, threshold) == accuracy


@pytest.mark.parametrize(
    "result", [-1, 0.1, None, "1", float("inf"), {"score": 1}, {"score": 1, "acc": -1}, {"acc": 1}]
)
def test_a_reward_is_not_mistaken_for_accuracy(result):
    with pytest.raises(MathforgeError, match="The reward function gave"):
        accuracy_of(result, None)
