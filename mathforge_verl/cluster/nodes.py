"""What a job may take for granted on one machine, and has to check on a cluster."""

import os
from collections.abc import Mapping
from importlib.metadata import version

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mathforge_verl.errors import MathforgeError

_SECONDS_TO_ANSWER = 120


def check_nodes(paths: Mapping[str, str]) -> None:
    """Every node needs the package, and must see `paths`, which are given under what they are."""
    packages = {name: version(name) for name in ("verl", "mathforge-verl")}

    def what_is_missing(paths: dict[str, str]) -> list[str]:
        # Defined in here, so that Ray sends it by value to a node that lacks the package.
        from importlib.metadata import distributions

        missing = [
            f"the package {name} {release}"
            for name, release in packages.items()
            if release not in [found.version for found in distributions(name=name)]
        ]
        return missing + [f"{what} ({path})" for what, path in paths.items() if not os.access(path, os.R_OK)]

    ask = ray.remote(num_cpus=0, max_calls=1)(what_is_missing)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    answers = [
        ask.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(dict(paths))
        for node in nodes
    ]
    for node, answer in zip(nodes, answers, strict=True):
        name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        try:
            missing = ray.get(answer, timeout=_SECONDS_TO_ANSWER)
        except ray.exceptions.GetTimeoutError:
            raise MathforgeError(f"The node {name} started no worker in {_SECONDS_TO_ANSWER} seconds.") from None
        except ray.exceptions.RayError as error:
            raise MathforgeError(f"The node {name} cannot run a worker: {error}") from error
        if missing:
            raise MathforgeError(
                f"The node {name} cannot see {' or '.join(missing)}. Every node needs mathforge-verl installed, "
                "and these paths on shared storage."
            )
