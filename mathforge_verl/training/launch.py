"""Checks a run, claims its folder, and runs it in a supervised process."""

import json
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.cluster.environment import loopback_environment, token_environment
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
from mathforge_verl.training.parts import PLUGINS_VARIABLE, RUNS_VARIABLE, total_steps
from mathforge_verl.training.questions import RunQuestions, other_questions, read_questions


@dataclass(frozen=True)
class SharedRay:
    """The Ray that the runs of a comparison train on."""

    address: str
    is_ours: bool  # started for them, on loopback
    environment: dict[str, str] = field(repr=False)  # what a process needs to join it
    runs_at_once: int = 1


@dataclass(frozen=True)
class Job:
    config: DictConfig
    questions: RunQuestions | None  # None where the user's dataset class reads them
    cluster_address: str | None  # None starts an embedded Ray
    dry_run: bool = False
    shared: SharedRay | None = None

    @property
    def is_on_loopback(self) -> bool:
        return self.shared.is_ours if self.shared else self.cluster_address is None


def train(
    config: DictConfig,
    report: Callable[[Event], None],
    stop: threading.Event | None = None,
    dry_run: bool = False,
    *,
    interrupt: threading.Event | None = None,
    shared: SharedRay | None = None,
) -> RunFolder:
    """Trains on a config from `compose`, or continues its run. `stop` ends it at a checkpoint, `interrupt` at once."""
    load_plugins(config.plugins)
    check_settings(config)
    questions = None if config.data.custom_cls.path else read_questions(config)
    address = shared.address if shared else None if dry_run else cluster_address(config)
    job = Job(config, questions, address, dry_run, shared)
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
        environment[RUNS_VARIABLE] = str(shared.runs_at_once if shared else 1)
        if job.is_on_loopback:
            environment |= loopback_environment(scratch) | (shared.environment if shared else token_environment())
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
                interrupt=interrupt,
                stall_seconds=60 * config.stall_minutes,
            )
        except StalledError as error:
            raise MathforgeError(f"{error} If it needs longer, raise stall_minutes. Full log: {run.log}") from None
    return run


def is_finished(config: DictConfig) -> bool:
    """Whether `train` would surely find nothing to do. It tells in a fraction of the time."""
    run = RunFolder(config.run_dir)
    if config.data.custom_cls.path or not run.manifest.exists() or not run.read_manifest()["finished_step"]:
        return False
    manifest, questions = run.read_manifest(), read_questions(config)
    check_same_run(manifest["settings"], identity(config), run.path, config.accept_code_changes)
    reached_the_end = manifest["finished_step"] >= total_steps(config, len(questions.train))
    return reached_the_end and other_questions(run, questions) is None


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


def cluster_address(config: DictConfig) -> str | None:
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
