"""A model that runs on our own devices, prompted with the tokens that training would use."""

import gc
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from mathforge_verl.data.prompt_format import Messages, PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import EngineSpec
from mathforge_verl.generation.interface import Decoding, Failure, Outcomes, Query, Reply
from mathforge_verl.generation.replicas import Replica, StartReplicas
from mathforge_verl.generation.requests import Request, Sample, Sampling
from mathforge_verl.generation.spreading import spread
from mathforge_verl.grading import opens_thinking

_PROMPT_TAIL_TOKENS = 16
_LENGTH_STEP = 1024  # An engine is loaded again for longer sequences, so it gets some room to spare.

Batch = Sequence[tuple[Query, Request]]


@dataclass(frozen=True)
class LocalModel:
    engine: EngineSpec
    prompt_format: PromptFormat
    tokenizer: Any
    context: int | None  # None for a model that states no limit


def context_of(model: str, trust_remote_code: bool) -> int | None:
    from transformers import AutoConfig

    try:
        config = AutoConfig.from_pretrained(model, trust_remote_code=trust_remote_code).get_text_config()
    except (OSError, ValueError) as error:
        raise MathforgeError(f"Cannot load the model {model}: {error}") from error
    length, rope = getattr(config, "max_position_embeddings", None), getattr(config, "rope_parameters", None) or {}
    if length and rope.get("rope_type") == "yarn" and rope.get("factor"):
        return int(rope.get("original_max_position_embeddings", length) * rope["factor"])
    return length


class LocalGenerator:
    """Replicas start with the first query that needs them."""

    def __init__(self, model: LocalModel, decoding: Decoding, start: StartReplicas, batch_size: int) -> None:
        self._model, self._decoding, self._start, self._batch_size = model, decoding, start, batch_size
        self._template_only = replace(model.prompt_format, system=None, instruction=None)
        self._running = ExitStack()
        self._replicas: Sequence[Replica] = ()
        self._longest = 0

    @property
    def settings(self) -> dict[str, Any]:
        engine = self._model.engine
        model = {"model": engine.fingerprint, "engine": engine.name, "dtype": engine.dtype}
        return model | asdict(self._decoding) | asdict(self._model.prompt_format)

    def dress(self, prompt: Messages) -> Messages:
        return self._model.prompt_format.messages(prompt)

    def generate(self, queries: Sequence[Query], stop: threading.Event) -> Iterator[Outcomes]:
        work, too_long = self._requests(queries)
        if too_long:
            yield too_long
        if not work or stop.is_set():
            return
        self._make_room(max(len(request.prompt) + request.sampling.max_tokens for _, request in work))
        size = min(self._batch_size, math.ceil(len(work) / len(self._replicas)))
        batches = (work[start : start + size] for start in range(0, len(work), size))
        workers = [partial(_run, replica) for replica in self._replicas]
        if len(workers) == 1:  # Without a thread, Ctrl-C also stops a model that runs in this process.
            results: Iterator = ((batch, workers[0](batch)) for batch in batches if not stop.is_set())
        else:
            results = spread(workers, batches, stop)
        for batch, samples in results:
            yield [(query, self._reply(request, each)) for (query, request), each in zip(batch, samples, strict=True)]

    def release(self) -> None:
        was_running, self._replicas, self._longest = bool(self._replicas), (), 0
        self._running.close()
        if was_running:
            gc.collect()  # A model in this process refers to itself, and would stay loaded beside the next.

    def _requests(self, queries: Sequence[Query]) -> tuple[Batch, Outcomes]:
        groups = [list(group) for _, group in groupby(queries, key=lambda query: query.messages)]
        prompts = self._template_only.tokens(self._model.tokenizer, [group[0].messages for group in groups])
        decoding, context = self._decoding, self._model.context
        work: list[tuple[Query, Request]] = []
        too_long: Outcomes = []
        for group, prompt in zip(groups, map(tuple, prompts), strict=True):
            limit = min(decoding.max_tokens, context - len(prompt)) if context else decoding.max_tokens
            if limit < 1:
                failure = Failure(f"its {len(prompt):,} tokens fill the model's context of {context:,}", lasting=True)
                too_long += ((query, failure) for query in group)
                continue
            stop_tokens = self._template_only.stop_tokens
            sampling = Sampling(limit, decoding.temperature, decoding.top_p, stop_tokens=stop_tokens)
            work += ((query, Request(sampling, prompt, query.seed)) for query in group)
        return work, too_long

    def _make_room(self, longest: int) -> None:
        if longest > self._longest:
            self.release()
            room = math.ceil(longest / _LENGTH_STEP + 1) * _LENGTH_STEP
            room = min(room, self._model.context or room)
            self._replicas = self._running.enter_context(self._start(replace(self._model.engine, longest=room)))
            self._longest = room

    def _reply(self, request: Request, sample: Sample) -> Reply:
        prompt_format, tokenizer = self._model.prompt_format, self._model.tokenizer
        return Reply(
            prompt_format.text(tokenizer, sample.tokens),
            tokens=len(sample.tokens),
            prompt_tokens=len(request.prompt),
            truncated=prompt_format.is_cut_off(sample.tokens, request.sampling.max_tokens),
            thinking_open=opens_thinking(tokenizer.decode(request.prompt[-_PROMPT_TAIL_TOKENS:])),
        )


def _run(replica: Replica, batch: Batch) -> list[Sample]:
    return replica([request for _, request in batch])
