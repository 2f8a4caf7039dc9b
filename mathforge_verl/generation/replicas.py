"""Copies of a model on this machine, one for each device."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing import Pipe

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import EngineSpec, load_engine
from mathforge_verl.generation.requests import Request, Sample

Replica = Callable[[Sequence[Request]], list[Sample]]
StartReplicas = Callable[[EngineSpec], AbstractContextManager[Sequence[Replica]]]


def stalled(seconds: float) -> MathforgeError:
    return MathforgeError(
        f"A replica finished no batch in {seconds / 60:g} minutes. If it needs longer, raise --stall-minutes."
    )


@contextmanager
def local_replicas(spec: EngineSpec, count: int | None, stall_seconds: float) -> Iterator[Sequence[Replica]]:
    """Without `count`, one on each visible GPU, or one on the CPU."""
    environments = _gpu_environments(count) if spec.on_gpu else _cpu_environments(count or 1)
    if len(environments) == 1 and not spec.on_gpu:  # A second process would spend seconds on imports.
        yield [load_engine(spec).generate]
        return
    with ExitStack() as stack:
        yield [stack.enter_context(process_replica(spec, each, stall_seconds)) for each in environments]


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    import torch

    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in listed.split(",")][:count] if listed else list(map(str, range(count)))


def _gpu_environments(count: int | None) -> list[dict[str, str]]:
    gpus = visible_gpus()
    if not gpus:
        raise MathforgeError("This machine has no GPU. Give --hardware cpu, --ray-address or --endpoint.")
    if count and count > len(gpus):
        raise MathforgeError(f"--replicas {count} needs {count} GPUs, but {len(gpus)} can be seen.")
    return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:count]]


def _cpu_environments(count: int) -> list[dict[str, str]]:
    return [{"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // count))}] * count


@contextmanager
def process_replica(spec: EngineSpec, environment: dict[str, str], stall_seconds: float) -> Iterator[Replica]:
    """Returns at once, so that replicas load side by side."""
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", "mathforge_verl.generation.replica_process", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=2,  # vLLM logs to standard output, which is for results.
            env={**os.environ, **environment},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )

    def generate(requests: Sequence[Request]) -> list[Sample]:
        try:
            ours.send(requests)
            if not ours.poll(stall_seconds):
                raise stalled(stall_seconds)
            result = ours.recv()
        except (EOFError, OSError):
            raise MathforgeError(f"A replica died with status {process.wait()}. Memory may have run out.") from None
        if isinstance(result, MathforgeError):
            raise result
        return result

    with ours:
        try:
            ours.send(spec)
            yield generate
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # vLLM's engine is a further process.
            process.wait()
