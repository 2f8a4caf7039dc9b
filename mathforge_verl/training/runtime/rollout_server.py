"""`rollout.name=torch`, as veRL's agent loops see it: one actor that gathers requests and shares them among ranks."""

import asyncio
import contextlib
import random
from itertools import groupby
from typing import Any

import ray
from verl.utils.config import omega_conf_to_dataclass
from verl.workers.rollout.replica import RolloutMode, RolloutReplica, TokenOutput

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.requests import Request, Sampling

# How long without a new request before those waiting go ahead, when no count was announced and when one was.
_QUIET_SECONDS = 0.2
_STRAGGLER_SECONDS = 60


def _on_rollout(worker: Any, method: str, *arguments: Any) -> Any:
    """Runs inside a rank's process."""
    (rollout,) = (role.rollout for role in worker.worker_dict.values() if getattr(role, "rollout", None))
    return getattr(rollout, method)(*arguments)


class TorchServer:
    """Logits depend on the batch in their last digits, so a repeatable run needs batches that timing cannot change."""

    def __init__(self, ranks: list[Any], max_tokens: int, stop_tokens: tuple[int, ...], seed: int) -> None:
        self._ranks = ranks
        self._max_tokens = max_tokens
        self._stop_tokens = stop_tokens
        self._unseeded = random.Random(seed)
        self._waiting: list[tuple[Request, asyncio.Future]] = []
        self._expected = 0
        self._arrived = asyncio.Event()
        self._gathering: asyncio.Task | None = None

    async def expect(self, count: int) -> None:
        """The next `count` requests form one batch."""
        self._expected = count

    async def generate(self, prompt_ids: list[int], sampling_params: dict[str, Any], **media: Any) -> TokenOutput:
        if any(media.get(kind) for kind in ("image_data", "video_data", "audio_data")):
            raise MathforgeError("The PyTorch rollout takes text only.")
        sampling = Sampling(
            sampling_params.get("max_tokens", self._max_tokens),
            stop_tokens=tuple(sampling_params.get("stop_token_ids", self._stop_tokens)),
            **{key: sampling_params[key] for key in ("temperature", "top_p", "top_k")},
        )
        seed = sampling_params.get("seed", self._unseeded.getrandbits(63))
        result = asyncio.get_running_loop().create_future()
        self._waiting.append((Request(sampling, tuple(prompt_ids), seed), result))
        self._arrived.set()
        if self._gathering is None or self._gathering.done():
            self._gathering = asyncio.create_task(self._serve())
        sample, step = await result
        return TokenOutput(
            token_ids=sample.tokens,
            log_probs=sample.log_probs if sampling_params.get("logprobs") else None,
            stop_reason="completed",
            extra_fields={"global_steps": step},
        )

    async def _serve(self) -> None:
        while self._waiting:
            with contextlib.suppress(asyncio.TimeoutError):
                while not 0 < self._expected <= len(self._waiting):
                    self._arrived.clear()
                    await asyncio.wait_for(
                        self._arrived.wait(), _STRAGGLER_SECONDS if self._expected else _QUIET_SECONDS
                    )
            batch, self._waiting, self._expected = sorted(self._waiting, key=lambda entry: entry[0]), [], 0
            # A prompt's samples stay together, to share its cache.
            groups = [list(group) for _, group in groupby(batch, key=lambda entry: entry[0].prompt)]
            count = len(self._ranks)
            shares = [[entry for group in groups[number::count] for entry in group] for number in range(count)]
            await asyncio.gather(*(self._run(rank, share) for rank, share in zip(self._ranks, shares, strict=True)))

    async def _run(self, rank: Any, share: list[tuple[Request, asyncio.Future]]) -> None:
        try:
            samples, step = await rank.__ray_call__.remote(_on_rollout, "generate", [request for request, _ in share])
        except Exception as error:
            for _, result in share:
                result.set_exception(error)
        else:
            for (_, result), sample in zip(share, samples, strict=True):
                result.set_result((sample, step))


class TorchReplica(RolloutReplica):
    """veRL makes one for each rank. All name the same server."""

    async def init_hybrid(self, worker_group: Any) -> None:
        self.rollout_mode = RolloutMode.HYBRID
        self.workers = [worker_group.workers[self.replica_rank]]
        self._server_address = f"torch_rollout_{worker_group.workers[0]._actor_id.hex()}"
        # Every request of a batch waits in the server at once.
        options = {"name": self._server_address, "get_if_exists": True, "num_cpus": 0, "max_concurrency": 1_000_000}
        server: Any = ray.remote(TorchServer).options(**options)
        model = omega_conf_to_dataclass(self.model_config)
        stops = PromptFormat.of_tokenizer(model.tokenizer, model.generation_config).stop_tokens
        self._server_handle = server.remote(
            worker_group.workers, self.config.response_length, () if self.config.ignore_eos else stops, self.config.seed
        )

    async def launch_servers(self) -> None:
        raise MathforgeError("The PyTorch rollout runs inside the training ranks, not on its own.")

    async def sleep(self) -> None:
        await self.workers[0].__ray_call__.remote(_on_rollout, "drop_weights")
