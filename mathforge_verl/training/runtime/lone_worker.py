"""A DGPO update on the real actor worker, with no Ray and no rollout: it does what the trainer would ask of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig
from tensordict import TensorDict
from torch.distributed.tensor import DTensor
from verl.trainer.ppo.core_algos import get_adv_estimator_fn
from verl.utils import tensordict_utils as tu
from verl.workers.utils.padding import response_from_nested

from mathforge_verl.checking.workload import Group
from mathforge_verl.training.runtime.loss import FULL_TOKENS
from mathforge_verl.training.runtime.row_selection import select_rows
from mathforge_verl.training.runtime.workers import ActorWorker
from mathforge_verl.training.savings import Savings, plan_savings

Row = dict[str, Any]


class LoneWorker:
    """Takes veRL's plain step until `go_fast`."""

    def __init__(self, config: DictConfig) -> None:
        self.config, self.savings = config, Savings()
        self.worker = ActorWorker(config.actor_rollout_ref, role="actor")
        # With no rollout to give the model to, these are roles that veRL's own trainer does not combine.
        self.worker.role = "actor_ref" if config.actor_rollout_ref.actor.use_kl_loss else "actor"
        self.worker.init_model()
        self.engine = self.worker.actor.engine

    def go_fast(self, longest: int, as_on_gpus: bool = False) -> None:
        planned = plan_savings(self.config, self.engine.model_config.hf_config, longest)
        self.savings = replace(planned, share_prefixes=False, onednn_products=False) if as_on_gpus else planned
        self.worker.use_savings(self.savings)

    def update(self, rows: list[Row]) -> int:
        """Returns how many rows the model ran."""
        actor, settings = self.config.actor_rollout_ref.actor, {}
        mini_batch_size = actor.ppo_mini_batch_size * self.config.actor_rollout_ref.rollout.n
        if self.savings.skip_zero_rows:
            selection = select_rows(
                np.array([bool(row["advantages"].any()) for row in rows]),
                np.array([len(row["input_ids"]) for row in rows]),
                np.array([len(row["responses"]) for row in rows]),
                ranks=self.engine.get_data_parallel_size(),
                mini_batch_size=mini_batch_size,
                micro_batch_size=actor.ppo_micro_batch_size_per_gpu,
            )
            kept = zip(selection.rows, selection.full_tokens, strict=True)
            rows, settings = [rows[number] | {FULL_TOKENS: full} for number, full in kept], selection.settings

        sizes = {"global_batch_size": mini_batch_size, "mini_batch_size": mini_batch_size, "epochs": actor.ppo_epochs}
        data = self._share(rows, calculate_entropy=actor.entropy_coeff != 0, **sizes, **settings)
        passes = {} if self.savings.reuse_log_probs else {"old_log_probs": self.worker.compute_log_prob}
        passes |= {"ref_log_prob": self.worker.compute_ref_log_prob} if actor.use_kl_loss else {}
        for field, compute in passes.items():
            wanted = {"compute_loss": False, "calculate_entropy": field == "old_log_probs"}
            output = compute(self._share(rows, **wanted, **settings))
            if self.engine.use_ulysses_sp:  # Only a group's first rank is given the output.
                outputs = [output]
                torch.distributed.broadcast_object_list(outputs, group=self.engine.ulysses_parallel_group, group_src=0)
                (output,) = outputs
            data[field] = response_from_nested(output["log_probs"], data["response_mask"])
        self.worker.update_actor(data)
        if self.savings.reuse_log_probs:
            self.worker.take_records()
        return len(rows)

    @contextmanager
    def recording_gradients(self) -> Iterator[list[list[torch.Tensor]]]:
        """For each optimizer step, the gradient of each trained parameter."""
        gradients: list[list[torch.Tensor]] = []

        def record(*_: Any) -> None:
            shards = [weight.grad for weight in self.engine.module.parameters() if weight.requires_grad]
            wholes = (shard.full_tensor() if isinstance(shard, DTensor) else shard for shard in shards)
            gradients.append([whole.to("cpu", copy=True) for whole in wholes])

        with self.engine.optimizer.register_step_pre_hook(record):
            yield gradients

    def _share(self, rows: list[Row], **settings: Any) -> TensorDict:
        size = len(rows) // self.engine.get_data_parallel_size()
        mine = rows[size * self.engine.get_data_parallel_rank() :][:size]
        fields = {key: _column(key, [row[key] for row in mine]) for key in rows[0]}
        return tu.get_tensordict(fields, {"temperature": self.config.actor_rollout_ref.rollout.temperature, **settings})


def dgpo_rows(groups: Sequence[Group]) -> list[Row]:
    """Shuffled, as the trainer's are: groups cross ranks and mini-batches."""
    rows: list[Row] = [
        {"uid": uid, "prompts": prompt, "responses": response, "reward": reward}
        for uid, (prompt, responses, rewards) in enumerate(groups)
        for response, reward in zip(responses, rewards, strict=True)
    ]
    mask = _column("mask", [[1] * len(row["responses"]) for row in rows]).to_padded_tensor(0)
    rewards = torch.zeros(mask.shape)
    rewards[:, 0] = torch.tensor([row.pop("reward") for row in rows])
    index = np.array([row.pop("uid") for row in rows])
    advantages, _ = get_adv_estimator_fn("dgpo")(token_level_rewards=rewards, response_mask=mask, index=index)
    for row, advantage in zip(rows, advantages, strict=True):
        length, input_ids = len(row["responses"]), row["prompts"] + row["responses"]
        row |= {"input_ids": input_ids, "position_ids": range(len(input_ids)), "advantages": advantage[:length]}
        row["response_mask"] = row["loss_mask"] = [1] * length
    return [rows[number] for number in np.random.default_rng(0).permutation(len(rows))]


def _column(key: str, values: list[Any]) -> torch.Tensor:
    if key == FULL_TOKENS:
        return torch.tensor(values)
    return torch.nested.as_nested_tensor([torch.as_tensor(value) for value in values], layout=torch.jagged)
