"""Matrix products through oneDNN. torch's default for fp32 is MKL, which takes twice as long on an AMD EPYC."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """`left @ right.T`, with no gradient."""
    if _takes(left, right):
        return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return left @ right.T


def train_with_onednn(model: torch.nn.Module) -> None:
    replace_linear_layers(model, _linear)


def replace_linear_layers(model: torch.nn.Module, forward: Callable[[torch.nn.Linear, torch.Tensor], Any]) -> None:
    for module in model.modules():
        # FSDP gives a layer a class of its own, but leaves its `forward`.
        if isinstance(module, torch.nn.Linear) and type(module).forward is torch.nn.Linear.forward:
            module.forward = partial(forward, module)  # type: ignore[method-assign]


def _takes(left: torch.Tensor, right: torch.Tensor) -> bool:
    return _HAS_ONEDNN and left.is_cpu and left.dtype == right.dtype == torch.float32 and left.numel() > 0


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    if inputs.ndim < 2 or not _takes(inputs, layer.weight) or torch.is_autocast_enabled("cpu"):
        return torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    output = _Product.apply(inputs, layer.weight)
    return output if layer.bias is None else output + layer.bias


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(inputs, weight)
        return product(inputs, weight)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        (inputs, weight), (for_inputs, for_weight) = context.saved_tensors, context.needs_input_grad
        return (
            product(gradient, weight.T) if for_inputs else None,
            product(gradient.flatten(0, -2).T, inputs.flatten(0, -2).T) if for_weight else None,
        )
