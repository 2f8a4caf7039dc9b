"""Defaults that depend on what the user chose."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.cluster.paths import for_reading, for_writing
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.identity import name_for
from mathforge_verl.training.keys import ACTOR, MODEL, REF, ROLLOUT, Given
from mathforge_verl.training.parts import GRADER, has_critic

# What a script for GPUs may set, and the only value that works on a CPU. None changes what is computed.
_ON_CPU: dict[str, Any] = {
    "trainer.device": "cpu",
    f"{ROLLOUT}.name": "torch",
    **{f"{ROLLOUT}.{kind}_parallel_size": 1 for kind in ("tensor_model", "pipeline_model", "data", "expert")},
    f"{ROLLOUT}.layered_summon": False,
    f"{ROLLOUT}.load_format": "safetensors",
    f"{MODEL}.lora.merge": False,
    **{f"{role}.strategy": "fsdp2" for role in (ACTOR, REF, "critic")},
    **{
        f"{section}.{key}": value
        for section in (MODEL, "critic.model")
        for key, value in {
            "use_remove_padding": False,
            "use_liger": False,
            "use_fused_kernels": False,
            "use_shm": False,
            "enable_activation_offload": False,
        }.items()
    },
    **{
        f"{section}.{key}": value
        for section in (f"{ACTOR}.fsdp_config", f"{REF}.fsdp_config", "critic.fsdp")
        for key, value in {
            "param_offload": False,
            "optimizer_offload": False,
            "offload_policy": False,
            "use_torch_compile": False,
            "ulysses_sequence_parallel_size": 1,
        }.items()
    },
    **{f"{role}.ulysses_sequence_parallel_size": 1 for role in (ACTOR, REF, "critic")},
}


def fill_in(config: DictConfig, given: Given) -> None:
    if config.trainer.device == "cpu" or given.get("hardware") == "cpu":
        _fit_to_cpu(config, given)
    if config.actor_rollout_ref.rollout.name == "torch":
        OmegaConf.update(config, f"{ROLLOUT}.engine_kwargs.torch.share_prefixes", "${fast_step}", force_add=True)
    if "trainer.test_freq" in given and "final_validation" not in given:
        config.final_validation = False
    if not has_critic(config) and any(key.startswith("critic.") for key in given):
        config.notes.append("The critic settings have no effect: this method has no critic.")
    _fill_in_reward(config)
    _fill_in_micro_batches(config)
    _anchor_inputs(config)
    _choose_folders(config, given)


def _fit_to_cpu(config: DictConfig, given: Given) -> None:
    needed = dict(_ON_CPU)
    for section in (MODEL, "critic.model"):
        key = f"{section}.override_config.attn_implementation"
        needed[key] = "eager" if OmegaConf.select(config, key) == "eager" else "sdpa"
    if given.get(f"{ACTOR}.strategy") not in (None, "fsdp", "fsdp2"):
        del needed[f"{ACTOR}.strategy"]  # Refused by name.
    if replaced := [
        key.removeprefix("actor_rollout_ref.") for key in needed if given.get(key, needed[key]) != needed[key]
    ]:
        config.notes.append(f"hardware=cpu replaces these settings for GPUs: {', '.join(replaced)}.")
    for key, value in needed.items():
        OmegaConf.update(config, key, value, force_add=True)

    # torch's default Adam makes a dozen passes over the weights where the fused one makes one.
    for optim in (config.actor_rollout_ref.actor.optim, config.critic.optim):
        if (optim.optimizer_impl, optim.optimizer, optim.override_optimizer_config) == ("torch.optim", "AdamW", None):
            optim.override_optimizer_config = {"fused": True}


def _fill_in_reward(config: DictConfig) -> None:
    reward = config.reward.custom_reward_function
    if reward.path is None:
        if reward.name != "compute_score":
            raise MathforgeError(f"The reward function {reward.name} needs reward.custom_reward_function.path.")
        reward.path = GRADER
        reward.reward_kwargs = {"last_number": config.grading.last_number, **reward.get("reward_kwargs", {})}
    overlong = OmegaConf.select(config, "reward.reward_kwargs.overlong_buffer_cfg")
    if overlong and overlong.get("len") is None and isinstance(config.data.max_response_length, int):
        overlong.len = max(1, config.data.max_response_length // 5)
    if overlong:
        config.reward.reward_kwargs.setdefault("max_resp_len", config.data.max_response_length)
        overlong.setdefault("log", False)
        if overlong.get("enable") and config.reward.reward_manager.name == "naive":
            raise MathforgeError("veRL would ignore the overlong penalty. Add reward.reward_manager.name=dapo.")


def _fill_in_micro_batches(config: DictConfig) -> None:
    """veRL has no default size, and wants one for each of four passes."""
    actor = config.actor_rollout_ref.actor
    size = actor.ppo_micro_batch_size_per_gpu
    if size is None:
        actor.use_dynamic_bsz = True
    for section, key in (
        (config.actor_rollout_ref.rollout, "log_prob_micro_batch_size_per_gpu"),
        (config.actor_rollout_ref.ref, "log_prob_micro_batch_size_per_gpu"),
        (config.critic, "ppo_micro_batch_size_per_gpu"),
    ):
        if section[key] is None and size is not None:
            section[key] = size


def _anchor_inputs(config: DictConfig) -> None:
    models = [f"{section}.{key}" for section in (MODEL, "critic.model") for key in ("path", "tokenizer_path")]
    others = ("reward.custom_reward_function.path", "data.custom_cls.path", "trainer.resume_from_path")
    for key in (*models, f"{MODEL}.lora_adapter_path", *others):
        if (path := OmegaConf.select(config, key)) and Path(str(path)).expanduser().exists():
            OmegaConf.update(config, key, for_reading(str(path)))
    files = [config.plugins] if isinstance(config.plugins, str) else config.plugins
    config.plugins = [for_reading(str(file)) for file in files]


def _choose_folders(config: DictConfig, given: Given) -> None:
    trainer = config.trainer
    names_experiment = given.keys() & {"trainer.project_name", "trainer.experiment_name"}
    if config.run_dir is None and names_experiment and "trainer.default_local_dir" not in given:
        trainer.default_local_dir = f"checkpoints/{trainer.project_name}/{trainer.experiment_name}"  # As in veRL.
    config.run_dir, run_dir = "?", config.run_dir
    is_scripts_folder = not str(trainer.default_local_dir).startswith("?")
    if run_dir is None:
        run_dir = trainer.default_local_dir if is_scripts_folder else f"runs/{name_for(config)}"
    config.run_dir = str(for_writing(str(run_dir)))
    for key in ("default_local_dir", "rollout_data_dir", "validation_data_dir"):
        if trainer[key]:
            trainer[key] = str(for_writing(str(trainer[key])))
    # A script that chooses where and when to save expects to find every checkpoint, as with veRL.
    if is_scripts_folder and "trainer.save_freq" in given and "trainer.max_actor_ckpt_to_keep" not in given:
        trainer.max_actor_ckpt_to_keep = None
