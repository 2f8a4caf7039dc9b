"""Refuses settings that would give a wrong result, hang, or fail only after the model has loaded."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig, OmegaConf

from mathforge_verl.algorithms import ESTIMATORS, Groups
from mathforge_verl.cluster.paths import is_temporary
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.parts import has_critic, question_weights, uses_our_grader

_VERL_GROUP_ESTIMATORS = {
    *("grpo", "grpo_vectorized", "grpo_passk", "gdpo", "gpg", "opo", "rloo", "rloo_vectorized"),
    *("reinforce_plus_plus_baseline", "optimal_token_baseline", "tir_optimal_token_baseline"),
}

_LEAST = {
    "seed": 0,
    "hold_out": 1,
    "data.train_batch_size": 1,
    "data.max_prompt_length": 1,
    "data.max_response_length": 1,
    "actor_rollout_ref.rollout.n": 1,
    "actor_rollout_ref.actor.ppo_mini_batch_size": 1,
    "actor_rollout_ref.rollout.agent.num_workers": 1,
    "reward.num_workers": 1,
    "trainer.n_gpus_per_node": 1,
    "trainer.nnodes": 1,
    "trainer.total_epochs": 1,
    "data.train_max_samples": -1,
    "data.val_max_samples": -1,
    "actor_rollout_ref.actor.ppo_epochs": 1,
    "trainer.save_freq": -1,
    "trainer.test_freq": -1,
}
_LEAST_IF_SET = {
    "steps": 1,
    "split_seed": 0,
    "data.gen_batch_size": 1,
    "trainer.max_actor_ckpt_to_keep": 1,
    "trainer.max_critic_ckpt_to_keep": 1,
    "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu": 1,
    "critic.ppo_micro_batch_size_per_gpu": 1,
}

# For each key, the values that work and why no other does.
_SUPPORTED: dict[str, tuple[tuple[Any, ...], str]] = {
    "fast_step": ((True, False), "it is true or false"),
    "method.valid_mean": ((True, False), "it is true or false"),
    "grading.last_number": ((True, False), "it is true or false"),
    "trainer.use_v1": ((True,), "mathforge runs veRL's V1 trainer"),
    "trainer.v1.trainer_mode": (("sync",), "a curriculum needs each step's accuracy before it draws the next batch"),
    "trainer.v1.sampler.custom_sampler.path": ((None,), "mathforge brings its own replay buffer"),
    "trainer.v1.sampler.sync_refill_failed_groups": ((False,), "a failed rollout ends the run with its cause"),
    "actor_rollout_ref.rollout.agent.agent_loop_manager_class": ((None,), "mathforge brings its own manager"),
    "actor_rollout_ref.rollout.full_determinism": ((False,), "it gives a group one seed. Use seed= instead"),
    "actor_rollout_ref.actor.strategy": (("fsdp", "fsdp2"), "mathforge trains on FSDP"),
    "actor_rollout_ref.rollout.multi_turn.enable": ((False,), "mathforge trains on single responses"),
    "actor_rollout_ref.rollout.agent.default_agent_loop": (("single_turn_agent",), "it trains on single responses"),
    "actor_rollout_ref.actor.checkpoint.async_save": ((False,), "a checkpoint counts only once it is whole"),
    "algorithm.use_pf_ppo": ((False,), "veRL's V1 trainer would give its resampled advantages to other rows"),
    "trainer.resume_mode": (("auto", "disable", "resume_path"), "it is auto, disable or resume_path"),
    "trainer.del_local_ckpt_after_load": ((False,), "a run keeps its last good checkpoint"),
    "skip.rollout_tq.enable": ((False,), "cached rollouts would answer other questions than the curriculum drew"),
    "prompt.thinking": ((True, False, None), "it is true or false"),
    "reward.reward_model.enable": ((False,), "a reward model gives no accuracy"),
    "distillation.enabled": ((False,), "mathforge trains on rewards"),
}

_SUPPORTED_BY_TORCH_ROLLOUT: dict[str, tuple[tuple[Any, ...], str]] = {
    "actor_rollout_ref.rollout.tensor_model_parallel_size": (
        (1,),
        "the PyTorch rollout has a whole model on each rank",
    ),
}


def check_settings(config: DictConfig) -> None:
    _check_values(config)
    _check_paths(config)
    _check_reward(config)
    _check_method(config)
    _check_parallelism(config)
    _check_batch_sizes(config)


def _check_values(config: DictConfig) -> None:
    for key, least in (_LEAST | _LEAST_IF_SET).items():
        value = OmegaConf.select(config, key)
        if (type(value) is not int or value < least) and not (value is None and key in _LEAST_IF_SET):
            raise MathforgeError(f"{key} must be a whole number of at least {least}, not {value!r}.")
    torch_rollout = config.actor_rollout_ref.rollout.name == "torch"
    for key, (values, why) in (_SUPPORTED | (_SUPPORTED_BY_TORCH_ROLLOUT if torch_rollout else {})).items():
        if (value := OmegaConf.select(config, key)) not in values:
            raise MathforgeError(f"{key}={value} is not supported: {why}.")
    for key in ("actor_rollout_ref.rollout.temperature", "stall_minutes", "max_cut_off_share"):
        if type(value := OmegaConf.select(config, key)) not in (int, float) or not value > 0:
            raise MathforgeError(f"{key} must be a number above 0, not {value!r}.")
    if type(threshold := config.grading.accuracy_threshold) not in (int, float, type(None)):
        raise MathforgeError(f"grading.accuracy_threshold must be a number, not {threshold!r}.")
    for key in ("system", "instruction"):
        if not isinstance(config.prompt[key], str | None):
            raise MathforgeError(f"prompt.{key} must be text. Quote it twice: \"prompt.{key}='...'\".")


def _check_paths(config: DictConfig) -> None:
    if not config.model_path:
        raise MathforgeError("Name a model with model_path=FOLDER_OR_HUB_ID, or try recipe=demo.")
    model = str(config.actor_rollout_ref.model.path)
    if model.startswith(("/", ".", "~")) and not Path(model).is_dir():
        raise MathforgeError(f"There is no model folder at {model}.")
    if not config.data.train_files:
        raise MathforgeError("Name the training data with data.train_files=FILE, or try recipe=demo.")
    reward = config.reward.custom_reward_function.path
    if not reward.startswith("pkg://") and not Path(reward.removeprefix("file://")).is_file():
        raise MathforgeError(f"There is no reward function file at {reward}.")
    start = config.trainer.resume_from_path
    if bool(start) != (config.trainer.resume_mode == "resume_path"):
        raise MathforgeError("trainer.resume_from_path and trainer.resume_mode=resume_path need each other.")
    if start and not (Path(start).name.startswith("global_step_") and Path(start, "actor").is_dir()):
        raise MathforgeError(f"There is no checkpoint at {start}: name a global_step_N folder.")
    if start and "model" not in config.actor_rollout_ref.actor.checkpoint.load_contents:
        raise MathforgeError(f"checkpoint.load_contents lacks model, so no weights would be read from {start}.")
    for folder in (config.run_dir, config.trainer.default_local_dir):
        if is_temporary(Path(folder)):
            raise MathforgeError(f"Ray deletes {folder} after the job. Name a run_dir on shared storage.")


def _check_reward(config: DictConfig) -> None:
    if not uses_our_grader(config) and config.grading.last_number:
        raise MathforgeError("grading.last_number is for mathforge's grader, but the run has its own reward function.")
    if uses_our_grader(config) and config.reward.sandbox_fusion.url:
        raise MathforgeError("mathforge's grader runs no code, so it has no use for reward.sandbox_fusion.url.")


def _check_method(config: DictConfig) -> None:
    method, estimator = config.method, config.algorithm.adv_estimator
    name = f"{estimator}" if method.name == "verl" else f"method={method.name}"
    needs_valid_groups = method.valid_mean or method.question_weight.name != "equal"
    resamples = config.algorithm.filter_groups.enable
    compares_responses = needs_valid_groups or resamples or estimator in {*ESTIMATORS, *_VERL_GROUP_ESTIMATORS}
    if compares_responses and config.actor_rollout_ref.rollout.n < 2:
        raise MathforgeError(
            f"{name} compares the responses to a question, so actor_rollout_ref.rollout.n must be at least 2. "
            "For one response a question, use method=ppo or method=reinforce_pp."
        )
    if needs_valid_groups and config.algorithm.use_kl_in_reward:
        raise MathforgeError(
            f"{name} cannot have algorithm.use_kl_in_reward=true, which makes every group valid. "
            "Use actor_rollout_ref.actor.use_kl_loss=true instead."
        )
    if config.data.gen_batch_size not in (None, config.data.train_batch_size) and not resamples:
        raise MathforgeError("data.gen_batch_size needs algorithm.filter_groups.enable=true.")
    if estimator == "remax":
        raise MathforgeError("remax needs a greedy baseline, which veRL's V1 trainer does not generate.")
    if estimator == "gae" and not has_critic(config):
        raise MathforgeError(f"{name} needs a critic, but critic.enable is false.")
    question_weights(config, Groups(np.zeros(2), [0, 1]))  # A bad option fails here and not in the first step.


def _check_parallelism(config: DictConfig) -> None:
    models, ranks = config.actor_rollout_ref, config.trainer.n_gpus_per_node * config.trainer.nnodes
    replica = math.prod(models.rollout[f"{kind}_parallel_size"] for kind in ("tensor_model", "pipeline_model", "data"))
    if ranks % replica:
        raise MathforgeError(
            f"A rollout replica takes {replica} GPUs, which does not divide the run's {ranks}. "
            "Lower actor_rollout_ref.rollout.tensor_model_parallel_size."
        )
    roles = [(models.actor, models.actor.fsdp_config, models.model), (models.ref, models.ref.fsdp_config, models.model)]
    for role, engine, model in [*roles, (config.critic, config.critic.fsdp, config.critic.model)]:
        attention = model.override_config.get("attn_implementation", "flash_attention_2")
        is_split = max(role.ulysses_sequence_parallel_size, engine.ulysses_sequence_parallel_size) > 1
        if is_split and "flash" not in attention:
            raise MathforgeError(
                f"Sequence parallelism needs flash attention. With {attention}, a token would see only its rank's part."
            )


def _check_batch_sizes(config: DictConfig) -> None:
    sections = {"actor_rollout_ref.actor": config.actor_rollout_ref.actor}
    if has_critic(config):
        sections["critic"] = config.critic
    for name, section in sections.items():
        ranks = config.trainer.n_gpus_per_node * config.trainer.nnodes // section.ulysses_sequence_parallel_size
        micro_batch = 1 if section.use_dynamic_bsz else section.ppo_micro_batch_size_per_gpu or 1
        responses = section.ppo_mini_batch_size * config.actor_rollout_ref.rollout.n
        if not ranks or responses % (ranks * micro_batch):
            raise MathforgeError(
                f"An update's {responses} responses ({name}.ppo_mini_batch_size × rollout.n) do not divide among "
                f"{ranks} data-parallel rank(s) in micro-batches of {micro_batch}."
            )
