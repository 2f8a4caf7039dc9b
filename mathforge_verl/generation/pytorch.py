"""Generation with a transformers model, on a CPU or a GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache, GenerationConfig, LogitsProcessorList

from mathforge_verl.generation.branching_cache import BranchingCache
from mathforge_verl.generation.kernels import tune_for_decoding
from mathforge_verl.generation.requests import Request, Sample, Sampling
from mathforge_verl.generation.sampler import Sampler
from mathforge_verl.modeling.output_layer import OutputSelector
from mathforge_verl.modeling.packing import pack

_CPU_CACHE_BYTES = 2 << 30
_GPU_CACHE_SHARE = 0.25


class PlainGenerator:
    """Seeded requests through `transformers.generate`, for any causal model. It takes the model over."""

    def __init__(self, model: Any, max_batch_size: int = 256) -> None:
        self.model = model.eval()
        # A model's own defaults, such as a repetition penalty, would make samples differ from the policy.
        self.model.generation_config = GenerationConfig()
        self.max_batch_size = max_batch_size

    @torch.inference_mode()
    def generate(self, requests: Sequence[Request]) -> list[Sample]:
        """The same requests, in any order, give the same samples."""
        samples: dict[int, Sample] = {}
        for numbers in self._batches(requests):
            batch = [requests[number] for number in numbers]
            sampler = Sampler(batch)
            self._decode([request.prompt for request in batch], sampler)
            samples.update(zip(numbers, sampler.samples, strict=True))
        return [samples[number] for number in range(len(requests))]

    def _batches(self, requests: Sequence[Request]) -> Iterator[list[int]]:
        """Requests with the same settings and similar lengths, as many as the cache's memory holds."""
        max_tokens = self._cache_tokens()
        shared = {sampling: self._shared_part(sampling) for sampling in {request.sampling for request in requests}}
        batch: list[int] = []
        most_new = 0
        for number in sorted(
            range(len(requests)), key=lambda n: (shared[requests[n].sampling], len(requests[n].prompt), requests[n])
        ):
            request = requests[number]
            most_new = max(most_new, request.sampling.max_tokens)
            too_many = len(batch) >= min(self.max_batch_size, max_tokens // (len(request.prompt) + most_new))
            if batch and (too_many or shared[request.sampling] != shared[requests[batch[0]].sampling]):
                yield batch
                batch, most_new = [], request.sampling.max_tokens
            batch.append(number)
        if batch:
            yield batch

    def _shared_part(self, sampling: Sampling) -> Sampling:
        """What the requests of a batch must have in common."""
        return sampling

    def _cache_tokens(self) -> int:
        config, device = self.model.config.get_text_config(), self.model.device
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        token_bytes = 2 * config.num_hidden_layers * heads * head_size * self.model.dtype.itemsize
        if device.type == "cuda":
            return int(torch.cuda.get_device_properties(device).total_memory * _GPU_CACHE_SHARE) // token_bytes
        return _CPU_CACHE_BYTES // token_bytes

    def _decode(self, prompts: list[tuple[int, ...]], sampler: Sampler) -> None:
        device, width = self.model.device, max(map(len, prompts))
        input_ids = torch.tensor([(0,) * (width - len(prompt)) + prompt for prompt in prompts], device=device)
        padding = torch.tensor([[width - len(prompt)] for prompt in prompts], device=device)

        def force_drawn_tokens(_input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            tokens = torch.from_numpy(sampler.advance(logits, np.arange(len(prompts)))).to(device)
            return torch.full_like(logits, -torch.inf).scatter_(1, tokens[:, None], 0.0)

        self.model.generate(
            input_ids=input_ids,
            attention_mask=(torch.arange(width, device=device) >= padding).long(),
            logits_processor=LogitsProcessorList([force_drawn_tokens]),
            max_new_tokens=sampler.sampling.max_tokens,
            eos_token_id=list(sampler.sampling.stop_tokens) or None,
            pad_token_id=0,
        )


class SharingGenerator(PlainGenerator):
    """Computes each distinct prefix once: samples share a row until they differ, and finished rows are dropped.

    Only for models that `modeling.support.why_no_prefix_sharing` accepts.
    """

    def __init__(self, model: Any, max_batch_size: int = 256) -> None:
        super().__init__(model, max_batch_size)
        tune_for_decoding(model)
        self._output = OutputSelector(model)

    def _shared_part(self, sampling: Sampling) -> Sampling:
        """A row leaves at its own limit, so prompts that the context leaves different room can go together."""
        return replace(sampling, max_tokens=0)

    def _decode(self, prompts: list[tuple[int, ...]], sampler: Sampler) -> None:
        distinct = {prompt: row for row, prompt in enumerate(dict.fromkeys(prompts))}
        row_of = np.array([distinct[prompt] for prompt in prompts])
        logits, cache = self._prefill(list(distinct), len(prompts), sampler.sampling.max_tokens)
        while True:
            tokens = sampler.advance(logits, row_of)
            live = sampler.live
            if not len(live):
                return
            vocabulary = logits.shape[1]
            branches, branch_of = np.unique(row_of[live] * vocabulary + tokens[live], return_inverse=True)
            parents, next_tokens = np.divmod(branches, vocabulary)
            rows = cache.branch(parents)
            row_of[live] = rows[branch_of]
            input_ids = torch.from_numpy(next_tokens[np.argsort(rows), None]).to(self.model.device)
            logits = self.model(input_ids=input_ids, use_cache=True, **cache.next_inputs()).logits[:, 0]

    def _prefill(
        self, prompts: list[tuple[int, ...]], max_rows: int, max_new: int
    ) -> tuple[torch.Tensor, BranchingCache]:
        model = self.model
        packed = pack([np.array(prompt) for prompt in prompts], model.config.hidden_size, model.dtype, model.device)
        self._output.keep(torch.tensor([path[-1] for path in packed.places], device=model.device))
        prefill = DynamicCache()
        logits = model(**packed.model_inputs, past_key_values=prefill, use_cache=True).logits[0]
        return logits, BranchingCache(prefill, packed.places, max_rows, max_new)
