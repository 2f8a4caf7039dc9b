"""`rollout.name=torch`, inside each FSDP rank: a copy of the model that generates with the current weights."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from accelerate import init_empty_weights
from transformers import AutoModelForCausalLM
from verl.utils.device import get_device_id
from verl.utils.torch_dtypes import PrecisionType
from verl.workers.rollout.base import BaseRollout

from mathforge_verl.generation.pytorch import PlainGenerator, SharingGenerator
from mathforge_verl.generation.requests import Request, Sample
from mathforge_verl.modeling.adapters import merge_adapter
from mathforge_verl.modeling.support import why_no_prefix_sharing
from mathforge_verl.training.runtime.cpu.threads import use_rank_cores


class TorchRollout(BaseRollout):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._dtype = PrecisionType.to_dtype(self.config.dtype)
        model_config = copy.deepcopy(self.model_config.hf_config)
        with init_empty_weights():
            self._model = AutoModelForCausalLM.from_config(
                model_config,
                dtype=self._dtype,
                attn_implementation=None,
                trust_remote_code=self.model_config.trust_remote_code,
            )
        self._no_weights = {name: tensor.to("meta") for name, tensor in self._model.state_dict().items()}
        self._weights_step: int | None = None

        share = self.config.engine_kwargs.get("torch", {}).get("share_prefixes", True)
        longest = self.config.prompt_length + self.config.response_length
        if share and (why := why_no_prefix_sharing(model_config, longest)):
            print(f"fast_step: shared generation is off because {why}")
            share = False
        self._generator = (SharingGenerator if share else PlainGenerator)(self._model, self.config.max_num_seqs)

    async def update_weights(
        self, weights: Iterable[tuple[str, torch.Tensor]], wire_format: str = "named_tensors", **kwargs: Any
    ) -> None:
        if adapter_config := kwargs.get("peft_config"):
            if not kwargs["base_sync_done"]:
                return  # The frozen weights are read from the model's files.
            weights = merge_adapter(self._load_base(), adapter_config, dict(weights)).state_dict().items()
        self._model.load_state_dict({name: tensor.to(self._dtype) for name, tensor in weights}, assign=True)
        self._model.to(get_device_id())  # Buffers.
        self._weights_step = kwargs.get("global_steps")

    def _load_base(self) -> torch.nn.Module:
        return AutoModelForCausalLM.from_pretrained(
            self.model_config.local_path,
            config=copy.deepcopy(self._model.config),
            dtype=self._dtype,
            trust_remote_code=self.model_config.trust_remote_code,
        )

    async def resume(self, tags: list[str]) -> None:
        """Weights arrive with each update, and the cache lives for one batch."""

    async def release(self) -> None:
        self.drop_weights()

    def drop_weights(self) -> None:
        if self.config.free_cache_engine:
            self._model.load_state_dict(self._no_weights, assign=True)

    def generate(self, requests: list[Request]) -> tuple[list[Sample], int | None]:
        """Also returns the step whose weights made the samples."""
        if self._model.device.type == "cpu":
            use_rank_cores()
        return self._generator.generate(requests), self._weights_step
