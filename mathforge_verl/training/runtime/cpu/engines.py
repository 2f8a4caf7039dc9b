"""veRL's FSDP engines, without the parts that need CUDA."""

from typing import Any
from unittest import mock

import torch
from transformers import AutoModelForTokenClassification
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp import transformer_impl
from verl.workers.engine.fsdp.transformer_impl import FSDPEngine, FSDPEngineWithValueHead

from mathforge_verl.training.runtime.cpu.threads import use_rank_cores
from mathforge_verl.training.runtime.engine import TunedEngine


class _OnCPU(FSDPEngine):
    def forward_backward_batch(self, *args: Any, **kwargs: Any) -> Any:
        use_rank_cores()
        return super().forward_backward_batch(*args, **kwargs)

    def _build_fsdp_module(self, module: torch.nn.Module) -> torch.nn.Module:
        # veRL always offloads the reference to pinned memory. It is on the CPU already, and pinning needs CUDA.
        with mock.patch.object(transformer_impl, "CPUOffloadPolicy", lambda pin_memory: None):
            return super()._build_fsdp_module(module)

    def to(self, device: str, model: bool = True, optimizer: bool = True, grad: bool = True) -> None:
        """There is nowhere to offload to."""


@EngineRegistry.register(model_type="language_model", backend="fsdp2", device="cpu")
class CPUPolicyEngine(_OnCPU, TunedEngine):
    pass


@EngineRegistry.register(model_type="value_model", backend="fsdp2", device="cpu")
class CPUValueEngine(_OnCPU, FSDPEngineWithValueHead):
    def _build_module(self) -> torch.nn.Module:
        # veRL's loader insists on flash attention.
        with mock.patch("verl.utils.model.load_valuehead_model", _load_value_model):
            return super()._build_module()


def _load_value_model(local_path: str, torch_dtype: torch.dtype, model_config: Any, trust_remote_code: bool) -> Any:
    return AutoModelForTokenClassification.from_pretrained(
        local_path, dtype=torch_dtype, config=model_config, trust_remote_code=trust_remote_code
    )
