"""veRL's agent-loop workers, with our prompt format, seeded requests, and failures that reach the trainer."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import hydra
import ray
from tensordict import TensorDict
from verl.experimental.agent_loop import AgentLoopOutput
from verl.experimental.agent_loop import agent_loop as verls_loop
from verl.trainer.ppo.v1.agent_loop_tq import AgentLoopManagerTQ, AgentLoopWorkerTQ

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading import opens_thinking
from mathforge_verl.training.accuracy import accuracy_of
from mathforge_verl.training.parts import uses_our_grader
from mathforge_verl.training.runtime.row_buffer import RowBuffer

_PROMPT_TAIL_TOKENS = 16
_SECONDS_BETWEEN_LOOKS = 10


def request_seed(*identity: Any) -> int:
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest(), "big") >> 1


class _FirstTimeOnly(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.msg not in self._seen
        self._seen.add(record.msg)
        return is_new


def _instantiate(config: Any, **arguments: Any) -> Any:
    """veRL builds an agent loop for every response, and Hydra takes over a millisecond to hand it the arguments."""
    if list(config) == ["_target_"]:
        return hydra.utils.get_class(config["_target_"])(**arguments)
    return hydra.utils.instantiate(config, **arguments)


class SeededAgentWorker(AgentLoopWorkerTQ.__ray_actor_class__):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._graded, self._rows = 0, RowBuffer(self._agent_loop_postprocess)
        verls_loop.hydra = SimpleNamespace(utils=SimpleNamespace(instantiate=_instantiate))
        self._failure: asyncio.Future | None = None
        # veRL repeats its warning about the prompt builder for every response.
        logging.getLogger(verls_loop.create_continuous_token_builder.__module__).addFilter(_FirstTimeOnly())

    def use_format(self, prompt_format: PromptFormat) -> None:
        self._format = prompt_format
        for renderer in filter(None, (self.processor, self.tokenizer)):
            renderer.chat_template = prompt_format.chat_template

    def graded(self) -> int:
        return self._graded

    async def generate_sequences(self, batch: TensorDict) -> None:
        self._failure = asyncio.get_running_loop().create_future()
        await super().generate_sequences(batch)

    async def finish(self) -> None:
        """Returns once every response is graded and stored, or raises the first failure at once."""
        if self._failure is not None:
            graded = asyncio.gather(*self.background_tasks)
            await asyncio.wait([self._failure, graded], return_when=asyncio.FIRST_COMPLETED)
            (self._failure if self._failure.done() else graded).result()
            await self._rows.store()

    async def _run_agent_loop(self, sampling_params: dict[str, Any], trajectory: dict[str, Any], **row: Any) -> Any:
        try:
            rollout, sampling_params = self.rollout_config, dict(sampling_params)
            if rollout.name in ("torch", "vllm"):
                # Resampling may draw a question twice in a step, in different rounds.
                when = int(trajectory["step"]), bool(trajectory["validate"]), row.pop("earlier_draws", 0)
                sampling_params["seed"] = request_seed(rollout.seed, *when, row["question_id"], row["session_id"])
            if not rollout.ignore_eos:
                sampling_params["stop_token_ids"] = list(self._format.stop_tokens)
            row["raw_prompt"] = self._format.messages(list(row["raw_prompt"]))
            return await super()._run_agent_loop(sampling_params, trajectory, **row)
        except Exception as error:
            # veRL would only log it, and train on what is left of the group.
            if self._failure is not None and not self._failure.done():
                self._failure.set_exception(error)
            raise

    async def _compute_score(self, outputs: list[AgentLoopOutput], kwargs: dict[str, Any]) -> None:
        """Tells the reward function, through `extra_info`, what the response's text cannot, and settles accuracy."""
        (output,) = outputs  # Accuracy is counted by row, so an agent loop must give one row a response.
        self._check_whole(output, kwargs)
        facts: dict[str, Any] = {
            "truncated": self._format.is_cut_off(output.response_ids, self.rollout_config.response_length),
            "thinking_open": opens_thinking(self.tokenizer.decode(output.prompt_ids[-_PROMPT_TAIL_TOKENS:])),
        }
        output.extra_fields |= facts
        if uses_our_grader(self.config):
            facts["decoded_response"] = self._format.text(self.tokenizer, output.response_ids)
        await super()._compute_score(outputs, kwargs | {"extra_info": kwargs["extra_info"] | facts})

        # veRL keeps a dict's keys, and copies a plain number into `acc`.
        result = output.extra_fields["reward_extra_info"]
        returned = result if "score" in result else result.get("acc", output.reward_score)
        result["acc"] = accuracy_of(returned, self.config.grading.accuracy_threshold)
        output.extra_fields["question_id"] = kwargs["question_id"]
        output.extra_fields["answer"] = result.pop("answer", None) if "decoded_response" in facts else None
        self._graded += 1

    def _check_whole(self, output: AgentLoopOutput, row: dict[str, Any]) -> None:
        if not output.response_ids:
            raise MathforgeError(f"The rollout gave up on {row['question_id']}, which is no wrong answer.")
        # A dataset class may give a longer prompt than the one that was measured, and veRL then cuts its beginning.
        if len(output.prompt_ids) >= self.rollout_config.prompt_length:
            (tokens,) = self._format.tokens(self.tokenizer, [row["raw_prompt"]])
            if len(tokens) > len(output.prompt_ids):
                raise MathforgeError(f"{row['question_id']} has {len(tokens)} tokens, above data.max_prompt_length.")


class SeededAgentManager(AgentLoopManagerTQ):
    def __init__(self, *args: Any, torch_server: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.agent_loop_workers_class = ray.remote(SeededAgentWorker)
        self._torch_server = torch_server

    def generate_sequences(self, prompts: TensorDict) -> None:
        if self._torch_server is not None:
            samples = self.rollout_config.val_kwargs.n if "validate" in prompts else self.rollout_config.n
            ray.get(self._torch_server.expect.remote(len(prompts) * samples))
        super().generate_sequences(prompts)

    def use_format(self, prompt_format: PromptFormat) -> None:
        ray.get([worker.use_format.remote(prompt_format) for worker in self.agent_loop_workers])

    def finish(self, on_progress: Callable[[], None]) -> None:
        """Waits for the last batch. A dead worker or a failed request raises."""
        on_progress()
        pending, graded = [worker.finish.remote() for worker in self.agent_loop_workers], None
        while pending:
            done, pending = ray.wait(pending, timeout=_SECONDS_BETWEEN_LOOKS)
            ray.get(done)
            if not done:
                before, graded = graded, ray.get([worker.graded.remote() for worker in self.agent_loop_workers])
                if graded != before:
                    on_progress()
