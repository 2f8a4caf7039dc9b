"""veRL's FSDP engines, without the parts that need CUDA."""

import os
from typing import Any
from unittest import mock

import psutil
import torch
from ray._private.utils import get_num_cpus
from transformers import AutoModelForTokenClassification
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp import transformer_impl
from verl.workers.engine.fsdp.transformer_impl import FSDPEngine, FSDPEngineWithValueHead

from mathforge_verl.training.runtime.engine import TunedEngine


class _OnCPU(FSDPEngine):
    def initialize(self) -> None:
        # Ray gives a worker one thread, and more threads than cores are several times slower.
        cores = min(get_num_cpus(), psutil.cpu_count(logical=False) or 1, _allowed_cores())
        torch.set_num_threads(max(1, cores // int(os.environ.get("RAY_LOCAL_WORLD_SIZE", 1))))
        super().initialize()

    def _build_fsdp_module(self, module: torch.nn.Module) -> torch.nn.Module:
        # veRL always offloads the reference to pinned memory. It is on the CPU already, and pinning needs CUDA.
        with mock.patch.object(transformer_impl, "CPUOffloadPolicy", lambda pin_memory: None):
            return super()._build_fsdp_module(module)

    def to(self, device: str, model: bool = True, optimizer: bool = True, grad: bool = True) -> None:
        """There is nowhere to offload to."""


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
