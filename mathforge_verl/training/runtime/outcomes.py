"""How a step's responses were graded, and the metrics and log rows that follow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import transfer_queue as tq
from numpy.typing import NDArray
from transfer_queue import KVBatchMeta

from mathforge_verl.algorithms import Groups
from mathforge_verl.errors import MathforgeError
from mathforge_verl.pipelines.eval_results import votes
from mathforge_verl.pipelines.metrics import accuracy_metrics
from mathforge_verl.training.resampling import WHOLE_REWARD


@dataclass(frozen=True)
class Outcomes:
    keys: list[str]
    groups: Groups
    tokens: NDArray[np.int64]
    extra_fields: list[dict[str, Any]]

    @classmethod
    def read(cls, batch: KVBatchMeta) -> "Outcomes":
        """For a batch that veRL has not padded yet."""
        data = tq.kv_batch_get(batch.keys, batch.partition_id, ["uid", "rm_scores", "loss_mask", "extra_fields"])
        extra_fields = list(data["extra_fields"])
        correct = [fields["reward_extra_info"]["acc"] for fields in extra_fields]
        groups = Groups(list(data["uid"]), data["rm_scores"].sum(dim=1).numpy(), correct)
        return cls(list(batch.keys), groups, data["loss_mask"].sum(dim=1).numpy(), extra_fields)

    def followed_by(self, later: "Outcomes") -> "Outcomes":
        groups = Groups(
            np.concatenate([self._group_ids, later._group_ids]),
            np.concatenate([self.groups.rewards, later.groups.rewards]),
            np.concatenate([self.groups.correct, later.groups.correct]),
        )
        tokens = np.concatenate([self.tokens, later.tokens])
        return Outcomes(self.keys + later.keys, groups, tokens, self.extra_fields + later.extra_fields)

    def of_rows(self, batch: KVBatchMeta) -> "Outcomes":
        """Those of `batch`, in its order, without veRL's padding."""
        row_of = {key: row for row, key in enumerate(self.keys)}
        keys = [key for key, tag in zip(batch.keys, batch.tags, strict=True) if not tag.get("is_padding")]
        rows = [row_of[key] for key in keys]
        groups = Groups(self._group_ids[rows], self.groups.rewards[rows], self.groups.correct[rows])
        return Outcomes(keys, groups, self.tokens[rows], [self.extra_fields[row] for row in rows])

    @property
    def _group_ids(self) -> np.ndarray:
        return np.array(self.groups.ids)[self.groups.group_of]

    @property
    def right(self) -> NDArray[np.int64]:
        return (self.groups.accuracy * self.groups.sizes).round().astype(np.int64)

    def valid_by(self, metric: str) -> NDArray[np.bool_]:
        """Whether each group's responses differ in the reward, or in a key of the reward function's result."""
        if metric in WHOLE_REWARD:
            return self.groups.valid
        results = [fields["reward_extra_info"] for fields in self.extra_fields]
        if any(metric not in result for result in results):
            raise MathforgeError(f"algorithm.filter_groups.metric={metric} is not among the reward's {[*results[0]]}.")
        return Groups(self._group_ids, [result[metric] for result in results]).valid

    def metrics(self) -> dict[str, float]:
        groups, grades = self.groups, [fields["reward_extra_info"] for fields in self.extra_fields]
        reasons = [key for key in grades[0] if key.startswith("grade/")]
        return {
            "train/accuracy": groups.correct.mean(),
            "train/cut_off_share": float(np.mean([fields["truncated"] for fields in self.extra_fields])),
            "train/responses": len(self.keys),
            "train/response_tokens": int(self.tokens.sum()),
            "groups/silent_share": 1 - groups.valid.mean(),
            "groups/all_right_share": (groups.accuracy == 1).mean(),
            "groups/all_wrong_share": (groups.accuracy == 0).mean(),
            **{f"{reason}_share": float(np.mean([grade[reason] for grade in grades])) for reason in reasons},
        }

    def question_rows(self, weight_of: Mapping[Any, float]) -> Iterator[dict[str, Any]]:
        """A row for each group. One that has no weight was discarded."""
        groups = self.groups
        columns = {
            "responses": groups.sizes.tolist(),
            "right": self.right.tolist(),
            "mean_reward": groups.mean(groups.rewards).tolist(),
            "mean_tokens": groups.mean(self.tokens).tolist(),
            "silent": (~groups.valid).tolist(),
            "discarded": [group not in weight_of for group in groups.ids],
            "weight": [float(weight_of.get(group, 0)) for group in groups.ids],
        }
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


def validation_metrics(batches: list[Outcomes], has_answers: bool) -> dict[str, float]:
    """Those of `mathforge eval`."""
    rows = [
        (fields["question_id"], fields["reward_extra_info"]["acc"], fields["answer"], tokens, fields["truncated"])
        for batch in batches
        for fields, tokens in zip(batch.extra_fields, batch.tokens, strict=True)
    ]
    # Validation rows arrive in a random order, which would show in the last digits.
    rows.sort(key=lambda row: row[0])
    questions, correct, _, tokens, cut_off = zip(*rows, strict=True)
    answers: list[str | None] = []
    for _question, group in groupby(rows, key=lambda row: row[0]):
        _, its_correct, its_answers, *_ = zip(*group, strict=True)
        answers += votes(its_answers, its_correct)
    metrics = accuracy_metrics(questions, correct, answers if has_answers else None, tokens, cut_off)
    return {f"val/{key}": value for key, value in metrics.items()}
