"""Starts an embedded Ray or joins a cluster, and refuses one that a job would wait on for ever."""

import math
import os
import signal
import socket
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mathforge_verl.errors import MathforgeError

Resources = Mapping[str, float]

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_RELEASE = 20  # what a run that has just ended still holds
ONLY_FOR_A_NEW_CLUSTER = ("num_cpus", "num_gpus", "resources", "object_store_memory")

_turn: list[Any] = []  # Ray ends an actor that nobody holds.


@dataclass(frozen=True)
class Needs:
    """Ray's logical resources."""

    nodes: int
    gpus_per_node: int
    cpus_per_node: int
    other_cpus: int

    @property
    def cpus(self) -> int:
        return self.nodes * self.cpus_per_node + self.other_cpus

    @classmethod
    def largest(cls, several: Iterable["Needs"]) -> "Needs":
        return cls(*map(max, zip(*map(astuple, several), strict=True)))

    def times(self, runs: int) -> "Needs":
        """For that many runs on the same nodes."""
        return Needs(self.nodes, runs * self.gpus_per_node, runs * self.cpus_per_node, runs * self.other_cpus)

    def times_met(self, nodes: Sequence[Resources]) -> int:
        """How many such runs the nodes hold at once."""
        shares = sum(
            min(node.get("GPU", 0) // self.gpus_per_node, node.get("CPU", 0) // self.cpus_per_node) for node in nodes
        )
        return int(min(shares // self.nodes, sum(node.get("CPU", 0) for node in nodes) // self.cpus))


def start_embedded(needs: Needs, scratch: Path, options: Mapping[str, Any], for_timeline: bool = False) -> None:
    """Needs `loopback_environment`. Ray is given the logical resources that the job reserves, however few the cores."""
    if ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported without loopback_environment, and would listen on the network.")
    settings = {"num_cpus": needs.cpus, "num_gpus": needs.gpus_per_node, "_temp_dir": str(scratch), **options}
    if shortage := _shortage(needs, [{"CPU": settings["num_cpus"], "GPU": settings["num_gpus"]}], "in all"):
        raise MathforgeError(f"{shortage} Leave num_cpus and num_gpus out of ray_kwargs.ray_init.")
    if not for_timeline:  # Ray would keep a record of each call, a megabyte a step, for a dashboard that is not there.
        settings["_system_config"] = {"task_events_report_interval_ms": 0, **options.get("_system_config", {})}
    # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata services where it is.
    with mock.patch.object(Node, "start_api_server"):
        ray.init(**{**settings, "address": "local", "include_dashboard": False})


def join(
    address: str, needs: Needs, options: Mapping[str, Any], say_while_waiting: Callable[[str], None] | None = None
) -> None:
    """Once it returns, no other run of ours takes resources until `let_others_start`.

    With `say_while_waiting`, it waits for resources that are in use, for as long as its supervisor lets it.
    """
    connect(address, options)
    check_size(needs)
    deadline = time.monotonic() + _SECONDS_TO_RELEASE
    while True:
        _take_turn()
        if not (shortage := _shortage(needs, free_resources(), "free")):
            return
        let_others_start()
        if time.monotonic() > deadline:
            if not say_while_waiting:
                raise MathforgeError(f"{shortage} Wait for the cluster's other jobs, or stop them.")
            say_while_waiting(f"Waiting. {shortage}")
            deadline = math.inf
        time.sleep(1)


def connect(address: str, options: Mapping[str, Any]) -> None:
    check_reachable(address)
    options = {key: value for key, value in options.items() if key not in ONLY_FOR_A_NEW_CLUSTER}
    options["runtime_env"] = {key: value for key, value in options.get("runtime_env", {}).items() if value is not None}
    try:
        # In a job, Ray would refuse any variable that the job's runtime environment has too.
        with mock.patch.dict(os.environ, RAY_OVERRIDE_JOB_RUNTIME_ENV="1"):
            ray.init(**{**options, "address": address})
    except ray.exceptions.AuthenticationError as error:
        raise MathforgeError(f"Cannot authenticate to the Ray cluster at {address}. {error}") from error
    except ConnectionError as error:
        raise MathforgeError(f"Cannot reach the Ray cluster at {address}: {error}") from error
    # Ray and Slurm stop a job by signalling all of its processes. The supervisor then asks this one for a checkpoint.
    signal.signal(signal.SIGTERM, lambda *_: None)


def check_size(needs: Needs) -> None:
    if shortage := _shortage(needs, [node["Resources"] for node in ray.nodes() if node["Alive"]], "in all"):
        raise MathforgeError(f"{shortage} Add nodes, or lower trainer.nnodes or trainer.n_gpus_per_node.")


def free_resources() -> list[Resources]:
    return list(ray._private.state.available_resources_per_node().values())


def check_reachable(address: str) -> None:
    """Ray would try for minutes."""
    if "://" in address:
        raise MathforgeError(
            f"RAY_ADDRESS={address} is not the HOST:PORT of a Ray head. To train through a dashboard's address, "
            "use `mathforge submit train`."
        )
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
        except (OSError, ValueError, OverflowError) as error:
            raise MathforgeError(f"Cannot reach the Ray cluster at {address} (HOST:PORT): {error}") from error


def _take_turn() -> None:
    """Two runs that start together would count the same free resources, and one would then wait for ever."""

    class Turn:  # Ray gives a name to one actor only.
        pass

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    turn: Any = ray.remote(Turn)
    while not _turn:
        try:
            _turn.append(turn.options(name="turn", namespace="mathforge", scheduling_strategy=here).remote())
        except ValueError:
            time.sleep(0.2)


def let_others_start() -> None:
    """Call it once the run holds its resources."""
    _turn.clear()


def _shortage(needs: Needs, nodes: Sequence[Resources], counted: str) -> str | None:
    if needs.times_met(nodes):
        return None
    cpus, gpus = (sum(node.get(resource, 0) for node in nodes) for resource in ("CPU", "GPU"))
    return (
        f"The run needs {needs.nodes} node(s) with {needs.gpus_per_node} GPU(s) and {needs.cpus_per_node} CPUs each, "
        f"and {needs.other_cpus} more CPUs, in Ray's logical resources. "
        f"Ray has {gpus:g} GPU(s) and {cpus:g} CPUs {counted} on {len(nodes)} node(s)."
    )
