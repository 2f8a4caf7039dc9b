"""veRL's actor, reference and critic workers, seeded and able to run the fast step."""

from typing import Any

import torch
from tensordict import TensorDict
from verl.single_controller.base.decorator import Dispatch, register
from verl.utils import tensordict_utils as tu
from verl.workers.config import TrainingWorkerConfig
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead
from verl.workers.engine_workers import ActorRolloutRefWorker, TrainingWorker

from mathforge_verl.modeling.cpu_products import train_with_onednn
from mathforge_verl.training.runtime.engine import TunedEngine
from mathforge_verl.training.runtime.loss import Record, TunedLoss
from mathforge_verl.training.savings import Savings


class SeededWorker(TrainingWorker):
    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def reset(self) -> None:
        """Seeds what a model starts from by chance: a value head, an adapter, dropout."""
        torch.manual_seed(self.engine_config.seed + self.rank)
        super().reset()


class PolicyWorker(SeededWorker):
    """The actor or the reference inside `ActorWorker`."""

    def __init__(self, config: TrainingWorkerConfig) -> None:
        super().__init__(config)
        # veRL's registry entry for GPUs is taken, and replacing it would change other programs.
        if type(self.engine) is FSDPEngineWithLMHead:
            self.engine: TunedEngine = TunedEngine(
                self.model_config, self.engine_config, self.optimizer_config, self.checkpoint_config
            )

    def train_mini_batch(self, data: TensorDict) -> TensorDict:
        if kept := tu.pop(data, "kept_mini_batch_size", None):
            tu.assign_non_tensor(data, mini_batch_size=kept)
        if isinstance(self.loss_fn, TunedLoss) and self.loss_fn.reuse_log_probs:
            tu.assign_non_tensor(data, calculate_entropy=True)
        return super().train_mini_batch(data)


class ActorWorker(ActorRolloutRefWorker):
    actor_worker_cls = PolicyWorker
    ref_worker_cls = PolicyWorker

    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def use_savings(self, savings: Savings) -> None:
        entropy_bonus = self.config.actor.entropy_coeff != 0
        for worker in filter(None, (self.actor, self.ref)):
            if savings.trim_output_layer and not worker.engine.use_ulysses_sp:  # The reference has its own setting.
                worker.engine.tune(savings.share_prefixes, entropy_bonus)
            if savings.onednn_products:
                train_with_onednn(worker.engine.module)
        wants_entropy = entropy_bonus or self.config.actor.calculate_entropy
        self.actor.set_loss_fn(TunedLoss(self.loss_fn, savings.reuse_log_probs, wants_entropy))

    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def take_records(self) -> list[Record]:
        records, self.actor.loss_fn.records = self.actor.loss_fn.records, []
        return records if self.actor.engine.is_mp_src_rank_with_outputs() else []

    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def adapter_config(self) -> dict[str, Any] | None:
        """veRL's checkpoint records only the rank and alpha, too little to merge every kind of adapter."""
        adapters = getattr(self.actor.engine.module, "peft_config", None)
        return adapters["default"].to_dict() if adapters else None

    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def advance_schedule(self) -> float:
        """For a step with no update: the learning rate follows steps. Returns the new rate."""
        return self.actor.engine.lr_scheduler_step()
