"""veRL's PPO loss on a reduced batch, with no separate pass for the old log-probs."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from verl.utils import tensordict_utils as tu
from verl.workers.utils.padding import response_from_nested

# A field of each row: the response tokens of its mini-batch before rows were dropped.
FULL_TOKENS = "full_mini_batch_tokens"

Record = dict[str, torch.Tensor]


class TunedLoss:
    def __init__(self, loss_fn: Callable[..., Any], reuse_log_probs: bool, loss_wants_entropy: bool) -> None:
        self.loss_fn = loss_fn
        self.reuse_log_probs = reuse_log_probs
        self.loss_wants_entropy = loss_wants_entropy
        self.records: list[Record] = []  # for each row, what the skipped pass would have given the metrics

    def __call__(self, model_output: dict[str, torch.Tensor], data: TensorDict, dp_group: Any = None) -> Any:
        if FULL_TOKENS in data.keys():  # noqa: SIM118
            tu.assign_non_tensor(data, batch_num_tokens=int(data[FULL_TOKENS][0]))
        if self.reuse_log_probs:
            # The weights have not moved since the rollout, so the policy being updated is the old one.
            mask = data["response_mask"]
            data["old_log_probs"] = response_from_nested(model_output["log_probs"].detach(), mask)
            fields = {key: data[key] for key in ("old_log_probs", "rollout_log_probs", "response_mask") if key in data}
            fields["entropy"] = response_from_nested(model_output["entropy"].detach(), mask)
            self.records += as_records(fields)
            if not self.loss_wants_entropy:
                del model_output["entropy"]
        return self.loss_fn(model_output=model_output, data=data, dp_group=dp_group)


def as_records(fields: dict[str, torch.Tensor]) -> list[Record]:
    rows = zip(*(field.cpu().unbind() for field in fields.values()), strict=True)
    return [{key: value.clone() for key, value in zip(fields, row, strict=True)} for row in rows]
