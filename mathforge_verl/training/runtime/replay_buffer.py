"""veRL's replay buffer, without its polling and with rows in a repeatable order."""

from collections.abc import Callable
from typing import Any

from transfer_queue import KVBatchMeta
from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer

from mathforge_verl.errors import MathforgeError


class WaitingReplayBuffer(ReplayBuffer):
    def __init__(self, wait_for_rollouts: Callable[[], None], **settings: Any) -> None:
        super().__init__(**settings)
        self._wait_for_rollouts = wait_for_rollouts

    def sample(self, global_steps: int, partition_id: str, batch_size: int) -> tuple[KVBatchMeta, dict]:
        self._wait_for_rollouts()
        batch, metrics = super().sample(global_steps=global_steps, partition_id=partition_id, batch_size=batch_size)
        if self.failure_keys[partition_id]:
            raise MathforgeError("A rollout failed before it reached the model.")
        batch.reorder(sorted(range(len(batch)), key=batch.keys.__getitem__))
        return batch, metrics
