"""veRL's replay buffer, without its polling and with rows in a repeatable order."""

from collections.abc import Callable
from functools import partial
from typing import Any

from transfer_queue import KVBatchMeta
from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer

from mathforge_verl.errors import MathforgeError

Take = Callable[[int], KVBatchMeta]  # waits for that many groups, and returns their rows


class WaitingReplayBuffer(ReplayBuffer):
    def __init__(
        self,
        wait_for_rollouts: Callable[[], None],
        take_batch: Callable[[Take, str, int], KVBatchMeta],
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self._wait_for_rollouts = wait_for_rollouts
        self._take_batch = take_batch

    def sample(self, global_steps: int, partition_id: str, batch_size: int) -> tuple[KVBatchMeta, dict]:
        return self._take_batch(partial(self._take, global_steps, partition_id), partition_id, batch_size), {}

    def _take(self, global_steps: int, partition_id: str, groups: int) -> KVBatchMeta:
        self._wait_for_rollouts()
        batch, _ = super().sample(global_steps=global_steps, partition_id=partition_id, batch_size=groups)
        if self.failure_keys[partition_id]:
            raise MathforgeError("A rollout failed before it reached the model.")
        batch.reorder(sorted(range(len(batch)), key=batch.keys.__getitem__))
        return batch
