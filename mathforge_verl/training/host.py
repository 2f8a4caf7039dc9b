"""The supervised process that holds a comparison's Ray, or measures the cluster that it was given."""

from typing import Any

import ray
from omegaconf import DictConfig, OmegaConf

from mathforge_verl.cluster import connect
from mathforge_verl.cluster.supervisor import Supervisor, serve
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.resources import local_gpus, needs_of


def host(request: tuple[list[DictConfig], str | None, int | None], supervisor: Supervisor) -> None:
    """Reports the address and how many runs may train at once."""
    configs, address, at_once = request
    needs, most = connect.Needs.largest(map(needs_of, configs)), min(at_once or len(configs), len(configs))
    if address:
        connect.connect(address, {})
        connect.check_size(needs)
        supervisor.report((address, max(1, min(most, needs.times_met(connect.free_resources())))))
        return

    if all(config.trainer.device == "cpu" for config in configs):
        runs = most if at_once else 1  # One run fills the cores.
    else:
        runs = min(most, local_gpus(needs.gpus_per_node) // needs.gpus_per_node)
    given: Any = OmegaConf.to_container(configs[0].ray_kwargs.ray_init)
    options = {key: given[key] for key in connect.ONLY_FOR_A_NEW_CLUSTER if given.get(key) is not None}
    for_timeline = any(config.ray_kwargs.timeline_json_file for config in configs)
    connect.start_embedded(needs.times(runs), supervisor.scratch, options, for_timeline)
    supervisor.report((ray.get_runtime_context().gcs_address, runs))
    supervisor.stop.wait()


if __name__ == "__main__":
    serve(host, lambda error: str(error) if isinstance(error, MathforgeError) else f"Ray did not start: {error!r}")
