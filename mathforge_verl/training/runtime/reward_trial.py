"""Tries the reward before Ray starts, on a right and a wrong response to one question."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from omegaconf import DictConfig
from verl.trainer.ppo.reward import get_custom_reward_fn, load_reward_manager, resolve_reward_manager_cls
from verl.workers.config import HFModelConfig

from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.accuracy import accuracy_of
from mathforge_verl.training.parts import uses_our_grader
from mathforge_verl.training.resampling import WHOLE_REWARD


def try_reward(config: DictConfig, model: HFModelConfig, row: Mapping[str, Any]) -> list[str]:
    """Returns what looks wrong but may be meant."""
    is_stock = config.reward.reward_manager.name in ("naive", "dapo")  # Others call it their own way, or start Ray.
    try:
        function = get_custom_reward_fn(config)
        resolve_reward_manager_cls(config)
        if is_stock:
            load_reward_manager(config, model.tokenizer)
    except Exception as error:
        raise MathforgeError(f"Cannot load the reward function: {error.__cause__ or error}") from error
    if not is_stock:
        return []
    if "ground_truth" not in (row.get("reward_model") or {}):
        raise MathforgeError("veRL gives a reward function reward_model.ground_truth, which the data lacks.")
    gold = row["reward_model"]["ground_truth"]
    responses = (f"The answer is \\boxed{{{gold}}}\n#### {gold}", "I do not know.")
    right, wrong = (asyncio.run(_call(function, row, response)) for response in responses)
    accuracies = [accuracy_of(result, config.grading.accuracy_threshold) for result in (right, wrong)]

    filtering = config.algorithm.filter_groups
    known = dict.fromkeys([*WHOLE_REWARD, "acc", *(right if isinstance(right, Mapping) else ())])
    if filtering.enable and filtering.metric not in known:
        raise MathforgeError(f"Unknown algorithm.filter_groups.metric '{filtering.metric}'. Choose from: {[*known]}.")
    if uses_our_grader(config) or accuracies == [1, 0]:
        return []
    return [
        f"The reward function gave {right!r} for {responses[0]!r} and {wrong!r} for {responses[1]!r}. If that is not "
        "meant: veRL calls it off the main thread, where time-outs by signal raise."
    ]


async def _call(function: Callable[..., Any], row: Mapping[str, Any], response: str) -> Any:
    facts = {"truncated": False, "thinking_open": False, "num_turns": 2, "rollout_reward_scores": {}}
    try:
        result = await asyncio.to_thread(
            function,
            data_source=row["data_source"],
            solution_str=response,
            ground_truth=row["reward_model"]["ground_truth"],
            extra_info=row["extra_info"] | facts,
        )
        return await result if asyncio.iscoroutine(result) else result
    except Exception as error:
        raise MathforgeError(f"The reward function failed on the response {response!r}: {error!r}") from error
