"""Estimators as veRL's own `compute_advantage` calls them, with the names that installing the package adds."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from verl import DataProto
from verl.trainer.ppo.ray_trainer import compute_advantage

from mathforge_verl.errors import MathforgeError

WORKED = [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]]


def advantages(estimator, groups, **algorithm):
    """Responses of two tokens in rows of three, shuffled, with a padding row among them."""
    rewards = torch.tensor([*np.concatenate(groups), 0], dtype=torch.float32)
    ids = np.array([*(f"q{number}" for number, group in enumerate(groups) for _ in group), "padding"], dtype=object)
    mask = torch.tensor([[1, 1, 0]] * (len(rewards) - 1) + [[0, 0, 0]])
    order = np.random.default_rng(0).permutation(len(rewards))
    tensors = {"token_level_rewards": rewards[:, None] * torch.tensor([0, 1, 0]), "response_mask": mask}
    data = DataProto.from_dict(tensors, {"uid": ids}).select_idxs(order)
    result = compute_advantage(data, estimator, config=OmegaConf.create(algorithm)).batch["advantages"][order.argsort()]
    assert torch.equal(result, result[:, :1] * mask)
    return result[:-1, 0].view(len(groups), -1)


@pytest.mark.parametrize(
    ("estimator", "first_and_last"),
    [
        ("dgae", [[2, -2 / 3], [1, -1], [2 / 3, -2]]),
        ("grpo", [[1.5, -0.5], [0.866025, -0.866025], [0.5, -1.5]]),
        ("dgpo", np.array([[2, -2 / 3], [1, -1], [2 / 3, -2]]) * [[1.127270], [0.994812], [0.877918]] * 5 / 3),
    ],
)
def test_worked_values(estimator, first_and_last):
    found = advantages(estimator, WORKED)
    np.testing.assert_allclose(found[:3, [0, -1]], first_and_last, atol=1e-5)
    assert not found[3:].any()


def test_dgae_takes_any_reward_and_dgpo_only_accuracy():
    assert advantages("dgae", [[1, -1]]).tolist() == [[1, -1]]
    for rewards in ([1, -1], [0, 1.5]):
        with pytest.raises(MathforgeError, match="must be from 0 to 1"):
            advantages("dgpo", [rewards])


def test_settings_with_no_valid_answer_are_refused():
    with pytest.raises(MathforgeError, match="every group valid"):
        advantages("dgpo", WORKED, use_kl_in_reward=True)
    with pytest.raises(MathforgeError, match="at least 2"):
        advantages("dgae", [[1], [0]])


def test_importing_verl_adds_our_names_and_never_picks_the_cpu():
    code = (
        "import verl.trainer.ppo.core_algos as a, verl.utils.device as d; "
        "print(d.get_device_name(), *a.ADV_ESTIMATOR_REGISTRY)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "VERL_PLATFORM"}
    words = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True).stdout.split()
    assert {"cuda", "dgae", "dgpo", "grpo"} <= set(words)
