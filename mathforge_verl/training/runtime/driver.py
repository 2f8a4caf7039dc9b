"""The supervised process of a run: last checks, Ray, then the trainer."""

import errno
import os
import shutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
import transfer_queue as tq
from omegaconf import DictConfig, OmegaConf
from verl.trainer.constants_ppo import get_ppo_ray_runtime_env
from verl.utils.logging_utils import configure_verl_logging

from mathforge_verl.cluster.connect import join, start_embedded
from mathforge_verl.cluster.environment import loopback_environment
from mathforge_verl.cluster.fork_server import start_fork_server
from mathforge_verl.cluster.nodes import check_nodes
from mathforge_verl.cluster.supervisor import Supervisor, serve
from mathforge_verl.cluster.watchdog import watching_actors
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.storage import LOCK_FILE
from mathforge_verl.training.events import Note
from mathforge_verl.training.launch import Job, worker_environment
from mathforge_verl.training.parts import RUNS_VARIABLE
from mathforge_verl.training.resources import needs_of
from mathforge_verl.training.runtime import plugin  # noqa: F401  (veRL hides an error in it; this import does not.)
from mathforge_verl.training.runtime.loggers import name_logs
from mathforge_verl.training.runtime.preflight import check_hardware
from mathforge_verl.training.runtime.preparation import prepare
from mathforge_verl.training.runtime.trainer import MathforgeTrainer

_FULL_DISK_BYTES = 16 << 20


def run_job(job: Job, supervisor: Supervisor) -> None:
    def say(text: str) -> None:
        print(text)
        supervisor.report(Note(text))

    configure_verl_logging()
    config = job.config
    if not job.dry_run:
        check_hardware(config, embedded=job.is_on_loopback)
    workers_python = _start_fork_server(job, supervisor.scratch)
    if not (prepared := prepare(job, say)):
        return
    config.transfer_queue.enable = True
    if workers_python:
        config.ray_kwargs.ray_init.runtime_env.py_executable = workers_python
    _start_ray(job, supervisor.scratch, say)
    name_logs(config, RunFolder(config.run_dir), is_one_of_several=job.shared is not None)
    trainer = MathforgeTrainer(config, prepared, supervisor)
    exit_code = 1
    try:
        with watching_actors(supervisor.report):
            tq.init(config.transfer_queue)
            trainer.run()
        exit_code = 0
        if timeline := config.ray_kwargs.timeline_json_file:
            ray.timeline(filename=timeline)
    except Exception as error:
        # torch reports a full disk as a failed write at some position.
        for folder in (config.trainer.default_local_dir, config.run_dir):
            if shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
                raise MathforgeError(f"The disk of {folder} is full. Free space, then run the same command.") from error
        raise
    finally:
        if trainer.logger is not None:
            trainer.logger.finish(exit_code=exit_code)


def _start_fork_server(job: Job, scratch: Path) -> str | None:
    """Unless the user gives workers an environment of their own, which a fork's imports would not have seen."""
    runtime_env = job.config.ray_kwargs.ray_init.runtime_env
    on_this_cpu = job.is_on_loopback and job.config.trainer.device == "cpu" and sys.platform == "linux"
    # It leans on how Ray starts a worker: under 2.60, the last release for Python 3.10, a fork never connects.
    if job.dry_run or not on_this_cpu or not ray.__version__.startswith("2.61.") or any(runtime_env.values()):
        return None
    return start_fork_server(scratch, _start_afresh)


def _start_afresh() -> None:
    torch.set_num_threads(1)  # As Ray starts a worker.
    torch.seed()
    np.random.seed()


def _start_ray(job: Job, scratch: Path, say: Callable[[str], None]) -> None:
    config, needs = job.config, needs_of(job.config)
    runtime_env = get_ppo_ray_runtime_env(config)
    runtime_env["env_vars"] |= {"TRANSFER_QUEUE_ENABLE": "1", **worker_environment(config)}
    if job.shared and job.shared.is_ours:  # Workers would otherwise take the rendezvous file of the shared Ray.
        runtime_env["env_vars"] |= loopback_environment(scratch) | {RUNS_VARIABLE: str(job.shared.runs_at_once)}
    merged: Any = OmegaConf.to_container(OmegaConf.merge({"runtime_env": runtime_env}, config.ray_kwargs.ray_init))
    options = {key: value for key, value in merged.items() if value is not None}
    if job.cluster_address is None:
        start_embedded(needs, scratch, options, for_timeline=bool(config.ray_kwargs.timeline_json_file))
    else:
        join(job.cluster_address, needs, options, say if job.shared else None)
        check_nodes(_shared_paths(config))


def _shared_paths(config: DictConfig) -> dict[str, str]:
    """What workers read or write. Only this process reads the data files."""
    inputs = {
        "the model": config.actor_rollout_ref.model.path,
        "the reward function": config.reward.custom_reward_function.path,
        "the dataset class": config.data.custom_cls.path,
        "the checkpoint": config.trainer.resume_from_path,
        **{f"plug-in {number}": file for number, file in enumerate(config.plugins, 1)},
    }
    return {
        "the run folder": str(RunFolder(config.run_dir).manifest),
        "the checkpoint folder": str(Path(config.trainer.default_local_dir, LOCK_FILE)),
        **{what: path for what, path in inputs.items() if path and os.access(path, os.R_OK)},
    }


def explain(error: BaseException) -> str:
    """The first cause, from under the layers that Ray wraps around a worker's error."""
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, MathforgeError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"A disk is full ({error}). Free space, then run the same command."
    place = traceback.extract_tb(error.__traceback__)[-1:]
    where = "".join(f" (in {Path(frame.filename).name}, line {frame.lineno})" for frame in place)
    return f"{type(error).__name__}: {error}{where}\nA run's train.log has the traceback."


if __name__ == "__main__":
    serve(run_job, explain)
