"""veRL's agent-loop workers, with seeded requests and failures that reach the trainer."""

import asyncio
import hashlib
import logging
from typing import Any

import ray
from tensordict import TensorDict
from verl.experimental.agent_loop import AgentLoopOutput
from verl.experimental.agent_loop.agent_loop import create_continuous_token_builder
from verl.trainer.ppo.v1.agent_loop_tq import AgentLoopManagerTQ, AgentLoopWorkerTQ

from mathforge_verl.grading import opens_thinking
from mathforge_verl.training.runtime.rollout import stop_tokens

_PROMPT_TAIL_TOKENS = 16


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


class SeededAgentWorker(AgentLoopWorkerTQ.__ray_actor_class__):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._stop_tokens = stop_tokens(self.model_config)
        self._failure: asyncio.Future | None = None
        # veRL repeats its warning about the prompt builder for every response.
        logging.getLogger(create_continuous_token_builder.__module__).addFilter(_FirstTimeOnly())

    async def generate_sequences(self, batch: TensorDict) -> None:
        self._failure = asyncio.get_running_loop().create_future()
        await super().generate_sequences(batch)

    async def finish(self) -> None:
        """Returns once every response is graded and stored, or raises the first failure at once."""
        if self._failure is not None:
            stored = asyncio.gather(*self.background_tasks)
            await asyncio.wait([self._failure, stored], return_when=asyncio.FIRST_COMPLETED)
            (self._failure if self._failure.done() else stored).result()

    async def _run_agent_loop(self, sampling_params: dict[str, Any], trajectory: dict[str, Any], **row: Any) -> Any:
        if self.rollout_config.name in ("torch", "vllm"):
            question = str(row["extra_info"]["id"])
            identity = int(trajectory["step"]), bool(trajectory["validate"]), question, row["session_id"]
            sampling_params = {**sampling_params, "seed": request_seed(self.rollout_config.seed, *identity)}
        try:
            return await super()._run_agent_loop(sampling_params, trajectory, **row)
        except Exception as error:
            # veRL would only log it, and train on what is left of the group.
            if self._failure is not None and not self._failure.done():
                self._failure.set_exception(error)
            raise

    async def _compute_score(self, outputs: list[AgentLoopOutput], kwargs: dict[str, Any]) -> None:
        """Tells the reward function, through `extra_info`, two things that the response's text cannot."""
        (output,) = outputs  # Accuracy is counted by row, so an agent loop must give one row a response.
        at_limit = len(output.response_ids) >= self.rollout_config.response_length
        output.extra_fields["truncated"] = at_limit and output.response_ids[-1] not in self._stop_tokens
        prompt_tail = self.tokenizer.decode(output.prompt_ids[-_PROMPT_TAIL_TOKENS:])
        output.extra_fields["thinking_open"] = opens_thinking(prompt_tail)
        await super()._compute_score(outputs, kwargs)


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

    def finish(self) -> None:
        """Waits for the last batch. A dead worker or a failed request raises."""
        pending = [worker.finish.remote() for worker in self.agent_loop_workers]
        while pending:
            done, pending = ray.wait(pending)
            ray.get(done)
