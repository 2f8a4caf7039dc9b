"""Copies of a model on a Ray cluster, one for each free GPU."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ray

from mathforge_verl.cluster.connect import check_reachable
from mathforge_verl.cluster.nodes import check_nodes
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import Engine, EngineSpec, load_engine
from mathforge_verl.generation.replicas import Replica, stalled
from mathforge_verl.generation.requests import Request, Sample

_SECONDS_TO_RELEASE = 10  # what replicas that have just ended still hold
_SECONDS_TO_PLACE = 120


class _RemoteEngine:
    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        self._engine: Engine | None = None

    def generate(self, requests: Sequence[Request]) -> list[Sample]:
        self._engine = self._engine or load_engine(self._spec)
        return self._engine.generate(requests)


@contextmanager
def ray_replicas(
    spec: EngineSpec, address: str, count: int | None, stall_seconds: float
) -> Iterator[Sequence[Replica]]:
    """Without `count`, one on each free GPU, or on the CPU one for each node."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            _join(address)
            stack.callback(ray.shutdown)
        check_nodes({"the model": spec.model} if Path(spec.model).is_dir() else {})
        actor: Any = ray.remote(_RemoteEngine).options(
            num_gpus=int(spec.on_gpu), num_cpus=int(not spec.on_gpu), scheduling_strategy="SPREAD"
        )
        actors = [actor.remote(spec) for _ in range(_count(spec.on_gpu, count))]
        for each in actors:
            stack.callback(ray.kill, each)
        unplaced = MathforgeError(f"Ray found no place for every replica in {_SECONDS_TO_PLACE} seconds.")
        _get([each.__ray_ready__.remote() for each in actors], _SECONDS_TO_PLACE, unplaced)
        yield [partial(_generate, each, stall_seconds) for each in actors]


def _join(address: str) -> None:
    check_reachable(address)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.WARNING)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise MathforgeError(f"Cannot join the Ray cluster at {address}: {error}") from error


def _count(on_gpu: bool, wanted: int | None) -> int:
    resource = "GPU" if on_gpu else "CPU"
    nodes = [node["Resources"][resource] for node in ray.nodes() if node["Alive"] and resource in node["Resources"]]
    most = wanted or (int(sum(nodes)) if on_gpu else len(nodes))
    deadline = time.monotonic() + _SECONDS_TO_RELEASE
    while (free := int(ray.available_resources().get(resource, 0))) < most <= sum(nodes):
        if time.monotonic() > deadline:
            break
        time.sleep(0.5)
    if free < (wanted or 1):
        raise MathforgeError(
            f"The Ray cluster has {free} of {sum(nodes):g} {resource}s free, and {wanted or 1} are needed."
        )
    return min(most, free)


def _generate(actor: Any, stall_seconds: float, requests: Sequence[Request]) -> list[Sample]:
    return _get(actor.generate.remote(requests), stall_seconds, stalled(stall_seconds))


def _get(pending: Any, seconds: float, too_late: MathforgeError) -> Any:
    try:
        return ray.get(pending, timeout=seconds)
    except ray.exceptions.GetTimeoutError:
        raise too_late from None
    except ray.exceptions.RayError as error:
        raise MathforgeError(f"A replica failed: {getattr(error, 'cause', None) or error}") from error
