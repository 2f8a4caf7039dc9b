"""How a step's responses were graded, and the metrics and log rows that follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import transfer_queue as tq
from numpy.typing import NDArray
from transfer_queue import KVBatchMeta

from mathforge_verl.algorithms import Groups
from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.errors import MathforgeError


def as_accuracy(values: Sequence[Any]) -> Floats:
    """veRL copies a plain reward into `acc`, and a reward of ±1 read as accuracy would mislead every curriculum."""
    for value in values:
        if value not in (0, 1):
            raise MathforgeError(
                f"The reward function gave {value!r} as accuracy, which must be 0 or 1. "
                "Have it return a dict such as {'score': reward, 'acc': 1}."
            )
    return np.array(values, dtype=np.float64)


@dataclass(frozen=True)
class Outcomes:
    """Covers the batch's real rows, not veRL's padding."""

    is_real: NDArray[np.bool_]
    groups: Groups
    tokens: NDArray[np.int64]
    extra_fields: list[dict[str, Any]]

    @classmethod
    def read(cls, batch: KVBatchMeta) -> "Outcomes":
        is_real = np.array([not tag.get("is_padding") for tag in batch.tags])
        keys = [key for key, real in zip(batch.keys, is_real, strict=True) if real]
        data = tq.kv_batch_get(keys, batch.partition_id, ["uid", "rm_scores", "loss_mask", "extra_fields"])
        extra_fields = list(data["extra_fields"])
        correct = as_accuracy([fields["reward_extra_info"].get("acc") for fields in extra_fields])
        groups = Groups(list(data["uid"]), data["rm_scores"].sum(dim=1).numpy(), correct)
        return cls(is_real, groups, data["loss_mask"].sum(dim=1).numpy(), extra_fields)

    @property
    def right(self) -> NDArray[np.int64]:
        return (self.groups.accuracy * self.groups.sizes).round().astype(np.int64)

    def metrics(self) -> dict[str, float]:
        groups, grades = self.groups, [fields["reward_extra_info"] for fields in self.extra_fields]
        reasons = [key for key in grades[0] if key.startswith("grade/")]
        return {
            "train/accuracy": groups.correct.mean(),
            "train/cut_off_share": float(np.mean([fields["truncated"] for fields in self.extra_fields])),
            "groups/silent_share": 1 - groups.valid.mean(),
            "groups/all_right_share": (groups.accuracy == 1).mean(),
            "groups/all_wrong_share": (groups.accuracy == 0).mean(),
            **{f"{reason}_share": float(np.mean([grade[reason] for grade in grades])) for reason in reasons},
        }

    def question_rows(self, weights: Floats) -> Iterator[dict[str, Any]]:
        """A row for each group."""
        groups = self.groups
        columns = {
            "responses": groups.sizes,
            "right": self.right,
            "mean_reward": groups.mean(groups.rewards),
            "mean_tokens": groups.mean(self.tokens),
            "silent": ~groups.valid,
            "weight": weights,
        }
        for values in zip(*(column.tolist() for column in columns.values()), strict=True):
            yield dict(zip(columns, values, strict=True))
