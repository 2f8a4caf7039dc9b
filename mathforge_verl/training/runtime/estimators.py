"""Our estimators under veRL's `algorithm.adv_estimator`."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import torch
from verl.trainer.ppo.core_algos import ADV_ESTIMATOR_REGISTRY, register_adv_est

from mathforge_verl.algorithms import ESTIMATORS, Groups, dgae, dqw, valid_mean_scale
from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError

# veRL passes an estimator only rewards. Our trainer puts each real row's accuracy here, in the batch's order.
ACCURACY: ContextVar[Floats | None] = ContextVar("accuracy", default=None)


def register_estimators() -> None:
    """Where veRL has an estimator of the same name, such as grpo, its own stays."""
    ours = {name: lambda groups, *_, name=name: ESTIMATORS[name](groups) for name in ESTIMATORS}
    for name, estimate in (ours | {"dgpo": _dgpo}).items():
        if name not in ADV_ESTIMATOR_REGISTRY:
            register_adv_est(name)(partial(_on_tokens, estimate))


def _on_tokens(
    estimate: Callable[[Groups, np.ndarray, Any], Floats],
    token_level_rewards: torch.Tensor,
    response_mask: torch.Tensor,
    index: np.ndarray,
    config: Any = None,
    **_: Any,
) -> tuple[torch.Tensor, torch.Tensor]:
    tokens = response_mask.sum(-1).cpu().numpy()
    real = tokens > 0  # veRL's padding rows have an empty mask.
    groups = Groups(np.asarray(index)[real], token_level_rewards.sum(-1).cpu().double().numpy()[real], ACCURACY.get())
    if (groups.sizes == 1).all():
        raise MathforgeError("This estimator compares the responses to a question: set rollout.n to at least 2.")
    per_response = np.zeros(len(real))
    per_response[real] = estimate(groups, tokens[real], config)
    advantages = torch.from_numpy(per_response).to(token_level_rewards)[:, None] * response_mask
    return advantages, advantages


def _dgpo(groups: Groups, tokens: np.ndarray, config: Any) -> Floats:
    """All of DGPO in an advantage, for plain veRL with its default token mean. The reward stands in for accuracy."""
    if config is not None and config.get("use_kl_in_reward"):
        raise MathforgeError("dgpo cannot have algorithm.use_kl_in_reward=true, which makes every group valid.")
    if groups.rewards.min() < 0 or groups.rewards.max() > 1:
        raise MathforgeError(
            f"In plain veRL, dgpo takes the reward as accuracy, so it must be from 0 to 1; this batch has "
            f"{groups.rewards.min():g} to {groups.rewards.max():g}. Use `mathforge train method=dgpo`, or dgae."
        )
    return dgae(groups) * (dqw(groups) * valid_mean_scale(groups, tokens))[groups.group_of]
