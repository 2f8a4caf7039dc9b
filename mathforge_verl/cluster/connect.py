"""Starts an embedded Ray or joins a cluster, and refuses one that a job would wait on for ever."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.node import Node

from mathforge_verl.errors import MathforgeError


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
    if shortage := _shortage(needs, [{"CPU": settings["num_cpus"], "GPU": settings["num_gpus"]}]):
        raise MathforgeError(f"{shortage} Leave num_cpus and num_gpus out of ray_kwargs.ray_init.")
    # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata services where it is.
    with mock.patch.object(Node, "start_api_server"):
        ray.init(**{**settings, "address": "local", "include_dashboard": False})


def join(address: str, needs: Needs, options: Mapping[str, Any]) -> None:
    try:
        ray.init(**{**options, "address": address})
    except ConnectionError as error:
        raise MathforgeError(f"Cannot reach the Ray cluster at {address}: {error}") from error
    if shortage := _shortage(needs, list(ray._private.state.available_resources_per_node().values())):
        raise MathforgeError(f"{shortage} Free or add some on {address}, or lower trainer.n_gpus_per_node.")


def _shortage(needs: Needs, nodes: list[dict[str, float]]) -> str | None:
    cpus, gpus = (sum(node.get(resource, 0) for node in nodes) for resource in ("CPU", "GPU"))
    shares = sum(
        min(node.get("GPU", 0) // needs.gpus_per_node, node.get("CPU", 0) // needs.cpus_per_node) for node in nodes
    )
    if shares >= needs.nodes and cpus >= needs.cpus:
        return None
    return (
        f"The run needs {needs.nodes} node(s) with {needs.gpus_per_node} GPU(s) and {needs.cpus_per_node} CPUs each, "
        f"and {needs.other_cpus} more CPUs, in Ray's logical resources. "
        f"Ray has {gpus:g} GPU(s) and {cpus:g} CPUs free on {len(nodes)} node(s)."
    )
