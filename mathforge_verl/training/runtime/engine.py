"""veRL's FSDP engine with two savings: shared prefixes, and the output layer only for response tokens."""

import functools
from typing import Any
from unittest import mock

import numpy as np
import torch
from tensordict import TensorDict
from torch.utils.checkpoint import checkpoint
from verl.utils import tensordict_utils as tu
from verl.utils.device import get_device_id
from verl.utils.torch_functional import entropy_from_logits, logprobs_from_logits
from verl.workers.engine.fsdp import transformer_impl
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead

from mathforge_verl.modeling.output_layer import OutputSelector, Predictions
from mathforge_verl.modeling.packing import Tokens, pack, split_by_packed_size

_ENTROPY_ROWS = 256


class TunedEngine(FSDPEngineWithLMHead):
    """The stock engine until `tune` is called."""

    _output: OutputSelector | None = None
    _share_prefixes = False

    def tune(self, share_prefixes: bool, entropy_needs_gradient: bool) -> None:
        self._output = OutputSelector(self.module)
        self._share_prefixes = share_prefixes
        self._entropy_needs_gradient = entropy_needs_gradient

    def forward_backward_batch(self, data: TensorDict, *args: Any, **kwargs: Any) -> Any:
        if not (self._share_prefixes and data["use_dynamic_bsz"]):
            return super().forward_backward_batch(data, *args, **kwargs)
        # veRL's split would scatter each group, and count its prompt once a response.
        with mock.patch.object(transformer_impl, "prepare_micro_batches", _shared_micro_batches):
            return super().forward_backward_batch(data, *args, **kwargs)

    def prepare_model_inputs(self, micro_batch: TensorDict) -> tuple[dict[str, Any], dict[str, Any]]:
        if self._output is None:
            return super().prepare_model_inputs(micro_batch)
        input_ids = micro_batch["input_ids"]
        sequences = _sequences(micro_batch)
        response_lengths = micro_batch["responses"].offsets().diff().tolist()
        model_inputs, places = self._lay_out(micro_batch, sequences)

        responses = [sequence[-length:] for sequence, length in zip(sequences, response_lengths, strict=True)]
        predictions = Predictions.of(places, responses, input_ids.device)
        self._output.keep(predictions.places)
        # veRL keeps a token's log-prob at the position before it.
        ends = input_ids.offsets()[1:].cpu().numpy() - 1
        slots = np.concatenate(
            [np.arange(end - length, end) for end, length in zip(ends, response_lengths, strict=True)]
        )
        return model_inputs, {"predictions": predictions, "slots": torch.from_numpy(slots).to(input_ids.device)}

    def _lay_out(self, micro_batch: TensorDict, sequences: list[Tokens]) -> tuple[dict[str, Any], list[Tokens]]:
        """The model's inputs, and where each sequence is in them, but for its last token, which predicts nothing."""
        if self._share_prefixes:
            hidden_size, device = self.model_config.hf_config.hidden_size, micro_batch["input_ids"].device
            packed = pack([sequence[:-1] for sequence in sequences], hidden_size, self._autocast_dtype, device)
            if packed.attention_mask is None and len(sequences) > 1:
                _log_once("fast_step: share_prefixes is off for micro-batches where its mask costs more than it saves")
            return packed.model_inputs, packed.places
        model_inputs, _ = super().prepare_model_inputs(micro_batch)
        rows, width = model_inputs["input_ids"].shape
        lengths = np.array([len(sequence) for sequence in sequences])
        starts = np.arange(rows) * width if rows > 1 else np.cumsum(lengths) - lengths
        return model_inputs, [start + np.arange(length - 1) for start, length in zip(starts, lengths, strict=True)]

    def prepare_model_outputs(
        self, output: Any, output_args: dict[str, Any], micro_batch: TensorDict, logits_processor_func: Any
    ) -> dict[str, torch.Tensor]:
        if self._output is None:
            return super().prepare_model_outputs(output, output_args, micro_batch, logits_processor_func)
        predictions, input_ids = output_args["predictions"], micro_batch["input_ids"]
        logits = output.logits.view(len(predictions.labels), output.logits.shape[-1])
        if (temperature := micro_batch["temperature"]) != 1:
            logits = logits / temperature

        def as_verl_rows(values: torch.Tensor) -> torch.Tensor:
            flat = values.new_zeros(len(input_ids.values()))
            flat = flat.index_copy(0, output_args["slots"], values.index_select(0, predictions.of_token))
            return torch.nested.nested_tensor_from_jagged(flat, input_ids.offsets())

        model_output = {}
        if tu.get_non_tensor_data(micro_batch, "calculate_entropy", False):
            model_output["entropy"] = as_verl_rows(self._entropy(logits))
        log_probs = logprobs_from_logits(logits, predictions.labels, inplace_backward=not self._entropy_needs_gradient)
        return {**model_output, "log_probs": as_verl_rows(log_probs)}

    def _entropy(self, logits: torch.Tensor) -> torch.Tensor:
        if not (self._entropy_needs_gradient and logits.requires_grad):
            return torch.cat([entropy_from_logits(rows.float()) for rows in logits.detach().split(_ENTROPY_ROWS)])
        if self.engine_config.entropy_checkpointing:
            return checkpoint(self.compute_entropy_from_logits, logits, use_reentrant=False)
        return self.compute_entropy_from_logits(logits)


def _sequences(batch: TensorDict) -> list[Tokens]:
    input_ids = batch["input_ids"]
    return np.split(input_ids.values().cpu().numpy(), input_ids.offsets()[1:-1].tolist())


def _shared_micro_batches(data: TensorDict, dp_group: Any, **_: Any) -> tuple[list[TensorDict], list[list[int]]]:
    parts = split_by_packed_size(_sequences(data), data["max_token_len_per_gpu"])
    # FSDP needs as many passes on every rank.
    most = torch.tensor(len(parts), device=get_device_id())
    torch.distributed.all_reduce(most, torch.distributed.ReduceOp.MAX, group=dp_group)
    for _pass in range(len(parts), int(most)):
        largest = parts.pop(parts.index(max(parts, key=len)))
        parts += [largest[: len(largest) // 2], largest[len(largest) // 2 :]]
    return [tu.index_select_tensor_dict(data, part) for part in parts], parts


@functools.cache
def _log_once(line: str) -> None:
    print(line)
