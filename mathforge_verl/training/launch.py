"""Checks a run, claims its folder, and runs it in a supervised process."""

import json
import os
import secrets
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.cluster.environment import loopback_environment
from mathforge_verl.cluster.secrets import HIDDEN, Secrets
from mathforge_verl.cluster.supervisor import StalledError, supervise
from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import load_plugins
from mathforge_verl.runs import RunFolder
from mathforge_verl.runs.folder import Settings
from mathforge_verl.training.checks import check_settings
from mathforge_verl.training.events import Event
from mathforge_verl.training.identity import check_same_run, identity
from mathforge_verl.training.keys import settings_of
from mathforge_verl.training.parts import PLUGINS_VARIABLE
from mathforge_verl.training.questions import RunQuestions, read_questions


@dataclass(frozen=True)
class Job:
    config: DictConfig
    questions: RunQuestions | None  # None where the user's dataset class reads them
    cluster_address: str | None  # None starts an embedded Ray
    dry_run: bool = False


def train(
    config: DictConfig, report: Callable[[Event], None], stop: threading.Event | None = None, dry_run: bool = False
) -> RunFolder:
    """Trains on a config from `compose`, or continues its run. Setting `stop` ends it at a checkpoint."""
    load_plugins(config.plugins)
    check_settings(config)
    questions = None if config.data.custom_cls.path else read_questions(config)
    job = Job(config, questions, None if dry_run else _cluster_address(config), dry_run)
    run, checkpoints, settings = RunFolder(config.run_dir), Path(config.trainer.default_local_dir), identity(config)

    def check_continuing(saved: Settings) -> None:
        if config.trainer.resume_mode == "disable":
            raise MathforgeError(f"{run.path} holds a run, and trainer.resume_mode is disable. Choose another run_dir.")
        if config.trainer.val_only and (step := run.checkpoints.latest):
            raise MathforgeError(
                f"To validate the run in {run.path}, use `mathforge eval`, or a new run_dir and default_local_dir with "
                f"trainer.resume_mode=resume_path trainer.resume_from_path={run.checkpoints.path(step)}"
            )
        check_same_run(saved, settings, run.path, config.accept_code_changes)

    with ExitStack() as stack:
        # A short name: Ray's socket paths go under it, and may have 107 bytes.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mf")))
        if dry_run:
            run.check(checkpoints, check_continuing)
        else:
            stack.enter_context(run.claim(checkpoints, settings, check_continuing))
        environment = worker_environment(config) | {"HF_DATASETS_CACHE": f"{scratch}/datasets", "RAY_COLOR_PREFIX": "0"}
        if job.cluster_address is None:
            environment |= loopback_environment(scratch)
            if "RAY_AUTH_MODE" not in os.environ:
                # Ray would switch this on itself, but leave its token in the home folder.
                environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        try:
            supervise(
                "mathforge_verl.training.runtime.driver",
                job,
                report,
                environment=environment,
                log=scratch / "log" if dry_run else run.log,
                scratch=scratch,
                secrets=Secrets(settings_of(config).items()),
                stop=stop,
                stall_seconds=60 * config.stall_minutes,
            )
        except StalledError as error:
            raise MathforgeError(f"{error} If it needs longer, raise stall_minutes. Full log: {run.log}") from None
    return run


def worker_environment(config: DictConfig) -> dict[str, str]:
    """For the driver and every worker."""
    environment = {PLUGINS_VARIABLE: json.dumps(list(config.plugins))}
    if config.trainer.device == "cpu":
        environment |= {
            "VERL_PLATFORM": "cpu",
            "VERL_DISABLE_FLASH_ATTN_CE": "1",  # Wherever flash-attn is installed, veRL would use its GPU kernel.
            "TQ_NUM_THREADS": "1",  # TransferQueue would take cores from the ranks, or warn at each call.
            "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages for torch's tensors: each pass faults in gigabytes.
        }
    if (allowed := os.environ.get("VERL_USE_EXTERNAL_PLUGINS", "auto")).strip().lower() != "auto":
        environment["VERL_USE_EXTERNAL_PLUGINS"] = f"{allowed},mathforge"
    return environment


def _cluster_address(config: DictConfig) -> str | None:
    address = config.ray_kwargs.ray_init.get("address") or os.environ.get("RAY_ADDRESS")
    if address and address != "local":
        return address
    if config.trainer.nnodes > 1:
        raise MathforgeError(f"trainer.nnodes={config.trainer.nnodes} needs a Ray cluster. Name it in RAY_ADDRESS.")
    return None


def without_secrets(config: DictConfig) -> DictConfig:
    saved = OmegaConf.create(Secrets(settings_of(config).items()).hide_in(OmegaConf.to_container(config)))
    # Under any name: environment variables are how veRL scripts hand keys to workers.
    variables = OmegaConf.select(saved, "ray_kwargs.ray_init.runtime_env.env_vars") or {}
    for name in variables:
        variables[name] = HIDDEN
    return saved
