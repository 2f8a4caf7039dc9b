"""Starts an embedded Ray or joins a cluster, and refuses one that a job would wait on for ever."""

import os
import signal
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mathforge_verl.errors import MathforgeError

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_RELEASE = 20  # what a run that has just ended still holds
_ONLY_FOR_A_NEW_CLUSTER = ("num_cpus", "num_gpus", "resources", "object_store_memory")
_QUEUE_CONTROLLER = {"name": "TransferQueueController", "namespace": "transfer_queue"}

_claims: list[Any] = []  # Ray ends an actor that nobody holds.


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


def start_embedded(needs: Needs, scratch: Path, options: Mapping[str, Any]) -> None:
    """Needs `loopback_environment`. Ray is given the logical resources that the job reserves, however few the cores."""
    if ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported without loopback_environment, and would listen on the network.")
    settings = {"num_cpus": needs.cpus, "num_gpus": needs.gpus_per_node, "_temp_dir": str(scratch), **options}
    if shortage := _shortage(needs, [{"CPU": settings["num_cpus"], "GPU": settings["num_gpus"]}], "in all"):
        raise MathforgeError(f"{shortage} Leave num_cpus and num_gpus out of ray_kwargs.ray_init.")
    # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata services where it is.
    with mock.patch.object(Node, "start_api_server"):
        ray.init(**{**settings, "address": "local", "include_dashboard": False})


def join(address: str, needs: Needs, options: Mapping[str, Any]) -> None:
    """Claims the cluster until this process ends."""
    check_reachable(address)
    options = {key: value for key, value in options.items() if key not in _ONLY_FOR_A_NEW_CLUSTER}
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

    if shortage := _shortage(needs, [node["Resources"] for node in ray.nodes() if node["Alive"]], "in all"):
        raise MathforgeError(f"{shortage} Add nodes, or lower trainer.nnodes or trainer.n_gpus_per_node.")
    deadline = time.monotonic() + _SECONDS_TO_RELEASE
    while obstacle := _claim(needs):
        if time.monotonic() > deadline:
            raise MathforgeError(obstacle)
        time.sleep(1)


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


def _claim(needs: Needs) -> str | None:
    """What is in the way, if anything.

    TransferQueue has one controller for a whole cluster, so two runs would train on each other's responses.
    """
    taken = "Another veRL run is using this Ray cluster, which can hold only one. Wait for it, or stop it."
    if _QUEUE_CONTROLLER in ray.util.list_named_actors(all_namespaces=True):
        return taken
    if shortage := _shortage(needs, list(ray._private.state.available_resources_per_node().values()), "free"):
        return f"{shortage} Wait for the cluster's other jobs, or stop them."

    class Claim:  # Ray gives a name to one actor only, which settles two runs that start together.
        pass

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    try:
        claim: Any = ray.remote(Claim)
        _claims.append(claim.options(name="claim", namespace="mathforge", scheduling_strategy=here).remote())
    except ValueError:
        return taken
    return None


def _shortage(needs: Needs, nodes: list[dict[str, float]], counted: str) -> str | None:
    cpus, gpus = (sum(node.get(resource, 0) for node in nodes) for resource in ("CPU", "GPU"))
    shares = sum(
        min(node.get("GPU", 0) // needs.gpus_per_node, node.get("CPU", 0) // needs.cpus_per_node) for node in nodes
    )
    if shares >= needs.nodes and cpus >= needs.cpus:
        return None
    return (
        f"The run needs {needs.nodes} node(s) with {needs.gpus_per_node} GPU(s) and {needs.cpus_per_node} CPUs each, "
        f"and {needs.other_cpus} more CPUs, in Ray's logical resources. "
        f"Ray has {gpus:g} GPU(s) and {cpus:g} CPUs {counted} on {len(nodes)} node(s)."
    )
