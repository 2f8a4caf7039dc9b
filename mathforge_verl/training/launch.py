"""Checks a run, claims its folder, and runs it in a supervised process."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.cluster.environment import loopback_environment
from mathforge_verl.cluster.supervisor import supervise
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.training.checks import check_settings
from mathforge_verl.training.events import Event, Note
from mathforge_verl.training.questions import RunQuestions, read_questions


@dataclass(frozen=True)
class Job:
    config: DictConfig
    questions: RunQuestions
    cluster_address: str | None  # None starts an embedded Ray


def train(config: DictConfig, report: Callable[[Event], None]) -> RunFolder:
    """Trains on a config from `compose`."""
    check_settings(config)
    job = Job(config, read_questions(config), _cluster_address(config))
    run = RunFolder(config.run_dir)
    # A short name: Ray's socket paths go under it, and may have 107 bytes.
    with run.claim(without_secrets(config)), tempfile.TemporaryDirectory(prefix="mf") as scratch:
        report(Note(f"Run folder: {run.path}"))
        environment = platform_environment(config) | {
            "HF_DATASETS_CACHE": str(Path(scratch, "datasets")),
            "RAY_COLOR_PREFIX": "0",
        }
        if job.cluster_address is None:
            environment |= loopback_environment(Path(scratch))
        driver = "mathforge_verl.training.runtime.driver"
        supervise(driver, job, report, environment=environment, log=run.log, scratch=Path(scratch))
    return run


def platform_environment(config: DictConfig) -> dict[str, str]:
    """For the driver and every worker."""
    environment = {}
    if config.trainer.device == "cpu":
        environment = {
            "VERL_PLATFORM": "cpu",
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


def without_secrets(config: DictConfig) -> str:
    """The config as YAML. Environment variables are how veRL scripts hand API keys to workers."""
    saved = config.copy()
    variables = OmegaConf.select(saved, "ray_kwargs.ray_init.runtime_env.env_vars") or {}
    for name in variables:
        variables[name] = "(not saved)"
    return OmegaConf.to_yaml(saved)
