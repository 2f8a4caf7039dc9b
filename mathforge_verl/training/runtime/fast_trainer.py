"""veRL's synchronous trainer on our workers, with the fast step."""

from typing import Any
from unittest import mock

import numpy as np
import ray
import torch
import transfer_queue as tq
from omegaconf import DictConfig
from tensordict import TensorDict
from transfer_queue import KVBatchMeta
from verl.single_controller.ray import RayResourcePool
from verl.trainer.ppo.v1.trainer_sync import PPOTrainerSync
from verl.workers.engine_workers import ActorRolloutRefWorker, TrainingWorker

from mathforge_verl.cluster.connect import let_others_start
from mathforge_verl.cluster.supervisor import Heartbeat, Supervisor
from mathforge_verl.training.runtime.agent_loop import SeededAgentManager
from mathforge_verl.training.runtime.loss import FULL_TOKENS, as_records
from mathforge_verl.training.runtime.policy_metrics import policy_metrics
from mathforge_verl.training.runtime.preparation import Prepared
from mathforge_verl.training.runtime.replay_buffer import Take, WaitingReplayBuffer
from mathforge_verl.training.runtime.row_selection import select_rows
from mathforge_verl.training.runtime.workers import ActorWorker, SeededWorker
from mathforge_verl.training.savings import has_regulariser

Metrics = dict[str, Any]

_get_placement_groups = RayResourcePool.get_placement_groups


def _reserve(*arguments: Any, **options: Any) -> Any:
    """Other runs on the cluster need not wait for this one's model to load."""
    groups = _get_placement_groups(*arguments, **options)
    let_others_start()
    return groups


class FastTrainer(PPOTrainerSync):
    def __init__(self, config: DictConfig, prepared: Prepared, supervisor: Supervisor) -> None:
        super().__init__(config)
        self.savings, self.prompt_format, self.supervisor = prepared.savings, prepared.prompt_format, supervisor

    def beat(self, stage: str) -> None:
        self.supervisor.report(Heartbeat(stage))

    def take_batch(self, take: Take, partition: str, groups: int) -> KVBatchMeta:
        raise NotImplementedError

    def run(self) -> None:
        self.config.data.apply_chat_template_kwargs = self.prompt_format.template_options
        self.beat("loading the model")
        with mock.patch.object(RayResourcePool, "get_placement_groups", _reserve):
            self.init()
        is_torch = self.config.actor_rollout_ref.rollout.name == "torch"
        manager = SeededAgentManager.create(
            config=self.config,
            llm_client=self.get_llm_client(),
            reward_loop_worker_handles=self.get_reward_handles(),
            torch_server=self.llm_server_manager.server_handles[0] if is_torch else None,
        )
        manager.use_format(self.prompt_format)
        self.fit(manager)

    def _init_resource_pool_mgr(self) -> None:
        super()._init_resource_pool_mgr()
        ours = {ActorRolloutRefWorker: ActorWorker, TrainingWorker: SeededWorker}
        for role, stock in self.role_worker_mapping.items():
            self.role_worker_mapping[role] = ray.remote(ours[stock.__ray_actor_class__])

    def _build_replay_buffer(self) -> WaitingReplayBuffer:
        sampler = self.config.trainer.v1.sampler
        return WaitingReplayBuffer(
            lambda: self.agent_loop_manager.finish(lambda: self.beat("generating and grading")),
            self.take_batch,
            trainer_mode=self.trainer_mode,
            trainer_config=self.config.trainer.v1.sync,
            max_off_policy_threshold=sampler.max_off_policy_threshold,
            max_off_policy_strategy=sampler.max_off_policy_strategy,
            sampler_kwargs=sampler.sampler_kwargs,
        )

    def on_init_end(self) -> None:
        if self.config.fast_step:
            self.actor_rollout_wg.use_savings(self.savings)
        super().on_init_end()

    def on_step_end(self) -> None:
        self.beat("sending weights to the rollout")
        super().on_step_end()

    def _compute_old_log_prob(self, batch: KVBatchMeta, metrics: Metrics) -> KVBatchMeta:
        self.beat("computing log-probs and values")
        return batch if self.savings.advantages_first else super()._compute_old_log_prob(batch, metrics)

    def _compute_advantage(self, batch: KVBatchMeta, metrics: Metrics) -> KVBatchMeta:
        self.beat("computing advantages or updating the critic")
        algorithm, correction = self.config.algorithm, self.config.algorithm.rollout_correction
        if self.savings.advantages_first:
            # Even switched off, it reads the old log-probs for its metrics. Those follow the update instead.
            algorithm.rollout_correction = None
        try:
            return super()._compute_advantage(batch, metrics)
        finally:
            algorithm.rollout_correction = correction

    def _update_actor(self, batch: KVBatchMeta, metrics: Metrics) -> KVBatchMeta:
        self.beat("updating the actor")
        data = tq.kv_batch_get(batch.keys, batch.partition_id, ["advantages", "loss_mask"])
        has_advantage = np.array([bool(row.any()) for row in data["advantages"].unbind()])
        other_terms = has_regulariser(self.config) or self.config.algorithm.use_kl_in_reward or self.use_critic
        # Adam would move the weights on a zero gradient, by momentum and weight decay alone.
        skip = not (has_advantage.any() or other_terms)
        metrics["actor/update_skipped"] = float(skip)
        if skip:
            metrics.update({"actor/lr": self.actor_rollout_wg.advance_schedule()[0], "actor/trained_share": 0.0})
            return batch

        trained = self._select(batch, has_advantage, data["loss_mask"]) if self.savings.skip_zero_rows else batch
        metrics["actor/trained_share"] = len(trained) / len(batch)
        records = []
        if self.savings.advantages_first and not self.savings.reuse_log_probs:
            trained.fields = super()._compute_old_log_prob(trained, {}).fields
            fields = ["old_log_probs", "entropy", "rollout_log_probs", "response_mask"]
            records = as_records(dict(tq.kv_batch_get(trained.keys, trained.partition_id, fields)))
        super()._update_actor(trained, metrics)
        if self.savings.reuse_log_probs:
            records = [record for rank in self.actor_rollout_wg.take_records() for record in rank]
        if records:
            metrics.update(policy_metrics(records, self.config.actor_rollout_ref.actor))
        return batch

    def _select(self, batch: KVBatchMeta, has_advantage: np.ndarray, loss_mask: torch.Tensor) -> KVBatchMeta:
        actor = self.config.actor_rollout_ref.actor
        selection = select_rows(
            has_advantage,
            np.array([tag["seq_len"] for tag in batch.tags]),
            loss_mask.sum(dim=1).numpy(),
            ranks=max(self.actor_rollout_wg._dispatch_info["actor"]) + 1,
            mini_batch_size=actor.ppo_mini_batch_size * self.config.actor_rollout_ref.rollout.n,
            micro_batch_size=None if actor.use_dynamic_bsz else actor.ppo_micro_batch_size_per_gpu,
        )
        keys = [batch.keys[row] for row in selection.rows]
        full_tokens = TensorDict({FULL_TOKENS: torch.from_numpy(selection.full_tokens)}, batch_size=len(keys))
        selected = tq.kv_batch_put(keys, batch.partition_id, full_tokens)
        selected.extra_info = {**batch.extra_info, **selection.settings}
        return selected
