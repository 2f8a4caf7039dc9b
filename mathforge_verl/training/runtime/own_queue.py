"""Gives a run a TransferQueue of its own. The stock one is found by a cluster-wide name, so runs would share it."""

from types import SimpleNamespace

import ray
from transfer_queue import interface


def use_own_queue() -> None:
    """Call it in every process of the run, before the queue's first use."""
    controller, connect = interface.TransferQueueController, interface._init_from_existing

    def connect_to_ours() -> bool:
        try:
            interface._TQ_CONTROLLER = interface._TQ_CONTROLLER or ray.get_actor(_name())
        except ValueError:
            return False
        return connect()

    interface._init_from_existing = connect_to_ours
    interface.TransferQueueController = SimpleNamespace(options=lambda **_: controller.options(name=_name()))


def _name() -> str:
    return f"TransferQueueController-{ray.get_runtime_context().get_job_id()}"
