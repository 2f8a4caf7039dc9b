"""The fast step's tensor code against an ordinary padded step, on a transformers model."""

import gc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from mathforge_verl.algorithms import ESTIMATORS, Groups
from mathforge_verl.checking.measuring import difference, median_seconds
from mathforge_verl.checking.results import Result, gradient_result, speed_result
from mathforge_verl.checking.workload import RESPONSES, Workload
from mathforge_verl.errors import MathforgeError
from mathforge_verl.modeling.output_layer import OutputSelector, Predictions
from mathforge_verl.modeling.packing import pack, split_by_packed_size
from mathforge_verl.modeling.support import has_dropout, why_no_prefix_sharing

FP32_LIMIT = 1e-4

# Qwen2.5-1.5B's shape, and one that a CPU runs in a moment.
_SHAPES: dict[str, dict[str, Any]] = {
    "cuda": {"vocab_size": 151936, "hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28},
    "cpu": {"vocab_size": 1024, "hidden_size": 192, "intermediate_size": 512, "num_hidden_layers": 2},
}


def check_device(device: str) -> Result:
    if device == "cpu":
        return Result("device", True, f"CPU, {torch.get_num_threads()} thread(s)")
    if not torch.cuda.is_available():
        return Result("device", False, f"torch, built for CUDA {torch.version.cuda}, finds no GPU. Try --device cpu")
    card = torch.cuda.get_device_properties()
    text = f"{card.name}, {card.total_memory / 2**30:.0f} GiB, the first of {torch.cuda.device_count()}"
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return Result("device", has_bf16, text if has_bf16 else f"{text}, has no bf16")


def save_random_model(folder: Path, device: str) -> str:
    """Needs no download."""
    transformers.logging.disable_progress_bar()
    heads: dict[str, Any] = {"num_attention_heads": 12, "num_key_value_heads": 2, "tie_word_embeddings": True}
    torch.manual_seed(0)
    with torch.device(device):
        model: Any = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**_SHAPES[device], **heads))
    model.bfloat16().save_pretrained(folder)
    transformers.Qwen2Tokenizer().save_pretrained(folder)
    return str(folder)


class Steps:
    """Each leaves the policy gradient of the same batch in the model."""

    def __init__(self, model: Any, workload: Workload) -> None:
        self.model, self.workload, self.output = model, workload, OutputSelector(model)
        groups = workload.groups(model.config.get_text_config().vocab_size)
        self.rows = [np.array(prompt + response) for prompt, responses, _ in groups for response in responses]
        rewards = np.concatenate([rewards for _, _, rewards in groups])
        tokens = sum(len(row) - workload.prompt_tokens for row in self.rows)
        self.weights = ESTIMATORS["dgae"](Groups(rewards, np.arange(len(rewards)) // RESPONSES)) / tokens

    def plain(self, dtype: torch.dtype) -> None:
        size = self.workload.micro_batch_tokens // self.workload.longest
        for start in range(0, len(self.rows), size):
            part = list(range(start, min(start + size, len(self.rows))))
            with torch.no_grad():
                old = self._padded_log_probs(part, dtype)
            self._backward(part, self._padded_log_probs(part, dtype), old)

    def fast(self, dtype: torch.dtype) -> None:
        kept = np.flatnonzero(self.weights)
        for numbers in split_by_packed_size([self.rows[row] for row in kept], self.workload.micro_batch_tokens):
            new = self._packed_log_probs(part := kept[numbers].tolist(), dtype)
            self._backward(part, new, new.detach())

    def gradient(self, step: Callable[[torch.dtype], None], dtype: torch.dtype) -> list[torch.Tensor]:
        self.model.zero_grad()
        step(dtype)
        return [weight.grad.to("cpu", copy=True) for weight in self.model.parameters() if weight.grad is not None]

    def _padded_log_probs(self, part: list[int], dtype: torch.dtype) -> torch.Tensor:
        ids = pad_sequence([torch.from_numpy(self.rows[row]) for row in part], batch_first=True).to(self.model.device)
        logits = self._logits(dtype, input_ids=ids[:, :-1])
        log_probs = -cross_entropy(logits, ids[:, 1:].flatten(), reduction="none").view(len(part), -1)
        first = self.workload.prompt_tokens - 1
        return torch.cat([log_probs[place, first : len(self.rows[row]) - 1] for place, row in enumerate(part)])

    def _packed_log_probs(self, part: list[int], dtype: torch.dtype) -> torch.Tensor:
        rows, device = [self.rows[row] for row in part], self.model.device
        packed = pack([row[:-1] for row in rows], self.model.config.hidden_size, dtype, device)
        predictions = Predictions.of(packed.places, [row[self.workload.prompt_tokens :] for row in rows], device)
        self.output.keep(predictions.places)
        logits = self._logits(dtype, **packed.model_inputs)
        return -cross_entropy(logits, predictions.labels, reduction="none")[predictions.of_token]

    def _logits(self, dtype: torch.dtype, **inputs: Any) -> torch.Tensor:
        with torch.autocast(self.model.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            return self.model(**inputs, use_cache=False).logits.flatten(0, 1).float()

    def _backward(self, part: list[int], new: torch.Tensor, old: torch.Tensor) -> None:
        lengths = [len(self.rows[row]) - self.workload.prompt_tokens for row in part]
        weights = torch.from_numpy(np.repeat(self.weights[part], lengths)).to(new)
        (-weights * (new - old).exp()).sum().backward()


def check_tensors(model_path: str, workload: Workload, device: str) -> Iterator[Result]:
    """In bf16, the limit is twice what rounding does to the plain step's own gradient."""
    try:
        yield from _compare(Steps(_load(model_path, workload, device), workload), device)
    except torch.OutOfMemoryError as error:
        raise MathforgeError(f"The GPU is out of memory. Free it, or name a smaller --model. {error}") from error


def _compare(steps: Steps, device: str) -> Iterator[Result]:
    exact = steps.gradient(steps.plain, torch.float32)
    yield gradient_result("fp32 gradient", difference(steps.gradient(steps.fast, torch.float32), exact), FP32_LIMIT)
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    if dtype == torch.bfloat16:
        plain = steps.gradient(steps.plain, dtype)
        error = difference(steps.gradient(steps.fast, dtype), plain)
        yield gradient_result("bf16 gradient", error, 2 * difference(plain, exact))
    yield speed_result("speed", *(median_seconds(partial(step, dtype), device) for step in (steps.plain, steps.fast)))


def free_memory() -> None:
    """For the next process."""
    gc.collect()
    torch.cuda.empty_cache()


def _load(model_path: str, workload: Workload, device: str) -> Any:
    try:
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(model_path, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise MathforgeError(f"Cannot load the model {model_path}: {error}") from error
    if why := why_no_prefix_sharing(model.config, workload.longest):
        raise MathforgeError(f"The check shares prefixes, which {model_path} cannot: {why}. Leave out --model.")
    if has_dropout(model.config):
        raise MathforgeError(f"{model_path} has dropout, so no two of its gradients agree. Leave out --model.")
    model.gradient_checkpointing_enable({"use_reentrant": False})
    return model.to(device).train()
