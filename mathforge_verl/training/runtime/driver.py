"""The supervised process of a run: last checks, Ray, then the trainer."""

from pathlib import Path
from typing import Any

import pyarrow.parquet
import ray
import transfer_queue as tq
from omegaconf import DictConfig, OmegaConf
from verl.trainer.constants_ppo import get_ppo_ray_runtime_env
from verl.utils.logging_utils import configure_verl_logging

from mathforge_verl.cluster.connect import Needs, join, start_embedded
from mathforge_verl.cluster.supervisor import Report, serve
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.training.events import Note
from mathforge_verl.training.launch import Job, platform_environment
from mathforge_verl.training.questions import fit_to_model
from mathforge_verl.training.runtime import plugin  # noqa: F401  (veRL hides an error in it; this import does not.)
from mathforge_verl.training.runtime.preflight import check_hardware, check_lengths, load_model_config
from mathforge_verl.training.runtime.trainer import MathforgeTrainer
from mathforge_verl.training.savings import Savings, plan_savings

CPUS_PER_RANK = 3  # veRL's ResourcePoolManager.max_colocate_count


def run_job(job: Job, scratch: Path, report: Report) -> None:
    configure_verl_logging()
    config, run = job.config, RunFolder(job.config.run_dir)
    savings = prepare(job, run, report)
    config.transfer_queue.enable = True
    _start_ray(job, scratch)
    trainer = MathforgeTrainer(config, savings, run, report)
    exit_code = 1
    try:
        tq.init(config.transfer_queue)
        trainer.run()
        exit_code = 0
        if timeline := config.ray_kwargs.timeline_json_file:
            ray.timeline(filename=timeline)
    finally:
        if trainer.logger is not None:
            trainer.logger.finish(exit_code=exit_code)


def prepare(job: Job, run: RunFolder, report: Report) -> Savings:
    config = job.config
    check_hardware(config, embedded=job.cluster_address is None)
    model = load_model_config(config)
    questions, longest_prompt = fit_to_model(config, job.questions, model.tokenizer)
    longest = longest_prompt + config.data.max_response_length
    check_lengths(config, model, longest)

    # veRL reads the questions as they are now: with ids, and without the held-out and over-long ones.
    pyarrow.parquet.write_table(questions.train.table, run.train_data)
    pyarrow.parquet.write_table(questions.val.table, run.val_data)
    config.data.train_files, config.data.val_files = str(run.train_data), str(run.val_data)
    config.data.filter_overlong_prompts = False
    for note in (*questions.notes, _summary(config, len(questions.train), len(questions.val))):
        print(note)
        report(Note(note))

    savings = plan_savings(config, model.hf_config, longest)
    for saving, why in savings.why_off.items():
        print(f"fast_step: {saving} is off because {why}")
    return savings


def _summary(config: DictConfig, train_questions: int, val_questions: int) -> str:
    method = config.algorithm.adv_estimator if config.method.name == "verl" else config.method.name
    ranks = config.trainer.n_gpus_per_node * config.trainer.nnodes
    return (
        f"{method} with {config.curriculum.name} on {config.model_path}, {ranks} {config.trainer.device} rank(s)\n"
        f"{config.data.train_batch_size} questions × {config.actor_rollout_ref.rollout.n} responses a step, "
        f"from {train_questions:,} questions; {val_questions:,} others validate"
    )


def _start_ray(job: Job, scratch: Path) -> None:
    config = job.config
    ranks = config.trainer.n_gpus_per_node
    storage_units = config.transfer_queue.backend.SimpleStorage.num_data_storage_units
    # Beside the ranks: TransferQueue's controller and storage, and one CPU that actors need while they start.
    needs = Needs(config.trainer.nnodes, ranks, ranks * CPUS_PER_RANK, other_cpus=storage_units + 2)

    runtime_env = get_ppo_ray_runtime_env(config)
    runtime_env["env_vars"] |= {"TRANSFER_QUEUE_ENABLE": "1", **platform_environment(config)}
    merged: Any = OmegaConf.to_container(OmegaConf.merge({"runtime_env": runtime_env}, config.ray_kwargs.ray_init))
    options = {key: value for key, value in merged.items() if value is not None}
    if job.cluster_address is None:
        start_embedded(needs, scratch, options)
    else:
        join(job.cluster_address, needs, options)


def explain(error: BaseException) -> str:
    """The first cause, from under the layers that Ray wraps around a worker's error."""
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    if isinstance(error, MathforgeError):
        return str(error)
    return f"Training failed. {type(error).__name__}: {error}\nThe traceback is in the run folder's train.log."


if __name__ == "__main__":
    serve(run_job, explain)
