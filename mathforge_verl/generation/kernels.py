"""Faster forms of attention and linear layers for decoding, where each row has one new token."""

from typing import Any

import torch
from transformers import AttentionInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from mathforge_verl.modeling.cpu_products import product, replace_linear_layers

_ATTENTION = "mathforge_decoding"
_FEW_ROWS = 256


def tune_for_decoding(model: PreTrainedModel) -> None:
    AttentionInterface.register(_ATTENTION, _attention)
    model.set_attn_implementation(_ATTENTION)
    replace_linear_layers(model, _linear)


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    rows, heads, new_tokens, head_size = query.shape
    if new_tokens > 1:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)
    # Query heads that share a key head go in as its tokens. transformers would copy the cache once for each.
    grouped = query.reshape(rows, key.shape[1], -1, head_size)
    output = torch.nn.functional.scaled_dot_product_attention(
        grouped, key, value, attn_mask=attention_mask, scale=kwargs.get("scaling")
    )
    return output.reshape(rows, 1, heads, head_size), None


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    flat, weight = inputs.flatten(0, -2), layer.weight
    if not inputs.is_cpu:
        return torch.nn.functional.linear(inputs, weight, layer.bias)
    # With few rows, the CPU's matrix product is faster with the weights on the left.
    output = product(weight, flat).T.contiguous() if 1 < len(flat) <= _FEW_ROWS else product(flat, weight)
    output = output.view(*inputs.shape[:-1], -1)
    return output if layer.bias is None else output.add_(layer.bias)
