"""Notices a dead Ray actor at once. The job itself may be waiting on another, which waits on the dead one for ever."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray._private import state

from mathforge_verl.errors import MathforgeError

_SECONDS_BETWEEN_CHECKS = 3


@contextmanager
def watching_actors(fail: Callable[[MathforgeError], None]) -> Iterator[None]:
    job, done = ray.JobID.from_hex(ray.get_runtime_context().get_job_id()), threading.Event()

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_CHECKS):
            for actor in state.actors(job_id=job, actor_state_name="DEAD").values():
                if cause := _why_it_failed(actor["DeathCause"]):
                    name = actor["ActorClassName"].rpartition(".")[2].replace("WorkerDict", "training rank")
                    fail(MathforgeError(f"The run's {name} (process {actor['Pid']}) died. {cause}"))
                    return

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(_SECONDS_BETWEEN_CHECKS)


def _why_it_failed(cause: Any) -> str | None:
    """None for an actor that is no longer needed, and for one that raised at its start, which its caller reports."""
    if cause.HasField("oom_context"):
        return f"Its node ran out of memory. {cause.oom_context.error_message.splitlines()[0]}"
    if not cause.HasField("actor_died_error_context"):
        return None
    context = cause.actor_died_error_context
    if context.reason in (context.OUT_OF_SCOPE, context.REF_DELETED):
        return None
    if "connection error" in context.error_message:
        return "It crashed or was killed, as happens when memory runs out."
    return context.error_message
