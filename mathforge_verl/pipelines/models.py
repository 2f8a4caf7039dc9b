"""Turns the user's choice of a model, a run or an endpoint into a generator."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import EngineSpec, fingerprint
from mathforge_verl.generation.interface import Decoding, Generator
from mathforge_verl.generation.local import LocalGenerator, LocalModel, context_of
from mathforge_verl.generation.replicas import StartReplicas, local_replicas
from mathforge_verl.runs import RunFolder

if TYPE_CHECKING:
    from mathforge_verl.generation.endpoint import Endpoint

# A kill loses at most one batch a replica. vLLM needs a long queue to keep a GPU busy.
_CPU_BATCH, _GPU_BATCH, _VLLM_BATCH = 64, 256, 1024


@dataclass(frozen=True)
class Devices:
    hardware: str = "gpu"
    engine: str | None = None  # None is vLLM on a GPU where it is installed, and otherwise torch
    dtype: str | None = None  # None is bfloat16 on a GPU and float32 on a CPU
    replicas: int | None = None
    ray_address: str | None = None
    batch_size: int | None = None
    stall_minutes: float = 120
    trust_remote_code: bool = False


@dataclass(frozen=True)
class Prompting:
    """As `prompt.*` in training. None keeps what the model was trained with."""

    system: str | None = None
    instruction: str | None = None
    thinking: bool | None = None
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelChoice:
    model: str  # a folder, a hub id, a run folder, or the endpoint's name for its model
    decoding: Decoding = field(default_factory=Decoding)
    endpoint: "Endpoint | None" = None
    devices: Devices = field(default_factory=Devices)
    prompting: Prompting = field(default_factory=Prompting)
    step: int | None = None  # of a run; None is its last checkpoint
    prices: tuple[float, float] | None = None  # for a million tokens in, and out
    day: date | None = None  # for a chat template that writes the date; None is today

    @property
    def run(self) -> RunFolder | None:
        run = RunFolder(self.model)
        return run if not self.endpoint and run.manifest.is_file() else None

    def pinned(self) -> "ModelChoice":
        """With a run's step settled, since the run may save another meanwhile."""
        if not (run := self.run):
            if self.step is not None:
                raise MathforgeError(f"--step needs a run folder, and {self.model} is none.")
            return self
        return replace(self, step=run.checkpoint_step(self.step))

    def record(self) -> dict[str, Any]:
        """Which model this is, for a report."""
        if run := self.run:
            return {"name": self.model, "run_id": run.checkpoints.run_id, "step": self.pinned().step}
        return {"name": self.model} if self.endpoint else {"name": self.model, "weights": fingerprint(self.model)}


@contextmanager
def open_model(choice: ModelChoice, export_folder: Path) -> Iterator[Generator]:
    """A run's checkpoint is exported to `export_folder`, which is removed afterwards."""
    choice = choice.pinned()
    if choice.endpoint:
        yield _served(choice, choice.endpoint)
        return
    with ExitStack() as stack:
        model = choice.model
        if choice.run:
            from mathforge_verl.export import export_run

            shutil.rmtree(export_folder, ignore_errors=True)  # A kill leaves one behind.
            stack.callback(shutil.rmtree, export_folder, ignore_errors=True)
            model = str(export_folder / "model")
            export_run(choice.model, model, choice.step)
        generator = _local(choice, str(Path(model).absolute()) if Path(model).is_dir() else model)
        stack.callback(generator.release)
        yield generator


def _served(choice: ModelChoice, endpoint: "Endpoint") -> Generator:
    from mathforge_verl.generation.endpoint import EndpointGenerator

    prompting = choice.prompting
    if prompting.stop:
        raise MathforgeError("--stop names tokens of a local model. For an endpoint, use --request-options.")
    # A server that was started on an exported folder names its model by that folder.
    saved = PromptFormat.load(choice.model) or PromptFormat("", ())
    prompt_format = saved.worded(prompting.system, prompting.instruction, prompting.thinking)
    return EndpointGenerator(endpoint, choice.decoding, prompt_format)


def _local(choice: ModelChoice, model: str) -> Generator:
    devices, prompting = choice.devices, choice.prompting
    if not Path(model).is_dir() and (model.startswith((".", "/", "~")) or Path(model).exists() or model.count("/") > 1):
        raise MathforgeError(f"There is no model folder or run folder at {model}.")
    on_gpu, has_vllm = devices.hardware == "gpu", find_spec("vllm") is not None
    engine = devices.engine or ("vllm" if on_gpu and has_vllm else "torch")
    if engine == "vllm" and not (on_gpu and (has_vllm or devices.ray_address)):
        raise MathforgeError("--engine vllm needs a GPU and vLLM, which `make install-gpu` installs.")
    dtype = devices.dtype or ("bfloat16" if on_gpu else "float32")
    context = context_of(model, devices.trust_remote_code)
    prompt_format, tokenizer = PromptFormat.of_model(model, devices.trust_remote_code, choice.day)
    prompt_format = prompt_format.changed(
        tokenizer, prompting.system, prompting.instruction, prompting.thinking, prompting.stop
    )
    spec = EngineSpec(model, fingerprint(model), engine, on_gpu, dtype, devices.trust_remote_code)
    batch_size = devices.batch_size or (_VLLM_BATCH if engine == "vllm" else _GPU_BATCH if on_gpu else _CPU_BATCH)
    local = LocalModel(spec, prompt_format, tokenizer, context)
    return LocalGenerator(local, choice.decoding, _starter(devices), batch_size)


def _starter(devices: Devices) -> StartReplicas:
    stall_seconds = 60 * devices.stall_minutes
    if not devices.ray_address:
        return partial(local_replicas, count=devices.replicas, stall_seconds=stall_seconds)
    from mathforge_verl.pipelines.ray_replicas import ray_replicas

    return partial(ray_replicas, address=devices.ray_address, count=devices.replicas, stall_seconds=stall_seconds)
