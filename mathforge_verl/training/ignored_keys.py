"""Keys that veRL 0.9.1 accepts and then ignores. Each is passed on to the key that works, or refused."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs.settings import flatten
from mathforge_verl.training.keys import ACTOR, MODEL, REF, ROLLOUT, Given

_SEQUENCE_PARALLEL = "ulysses_sequence_parallel_size"
_VERLS_CLIP = 0.2

# Sections whose every key moved.
_MOVED = {
    "custom_reward_function": "reward.custom_reward_function",
    "sandbox_fusion": "reward.sandbox_fusion",
    "reward_model.reward_kwargs": "reward.reward_kwargs",
    "reward_model.overlong_buffer": "reward.reward_kwargs.overlong_buffer_cfg",
}

# For each ignored key, veRL's default and the keys that do its work.
_PASSED_ON: dict[str, tuple[Any, ...]] = {
    "reward_model.enable": (None, "reward.reward_model.enable"),
    "reward_model.num_workers": (None, "reward.num_workers"),
    "reward_model.reward_manager": (None, "reward.reward_manager.name"),
    "data.tokenizer": (None, f"{MODEL}.tokenizer_path"),
    "data.trust_remote_code": (False, f"{MODEL}.trust_remote_code", "critic.model.trust_remote_code"),
    f"{ACTOR}.grad_clip": (1.0, f"{ACTOR}.optim.clip_grad"),
    f"{ACTOR}.use_torch_compile": (True, f"{ACTOR}.fsdp_config.use_torch_compile"),
    f"{REF}.use_torch_compile": (True, f"{REF}.fsdp_config.use_torch_compile"),
    "critic.grad_clip": (1.0, "critic.optim.clip_grad"),
    f"critic.{_SEQUENCE_PARALLEL}": (1, f"critic.fsdp.{_SEQUENCE_PARALLEL}"),
    "critic.ppo_max_token_len_per_gpu": (32768, "critic.ppo_infer_max_token_len_per_gpu"),
    "trainer.remove_previous_ckpt_in_save": (None, "trainer.max_actor_ckpt_to_keep"),
}

# For each ignored key, veRL's default and what to do instead.
_REFUSED: dict[str, tuple[Any, str]] = {
    "data.sampler.class_path": (None, "Use curriculum="),
    "data.reward_fn_key": ("data_source", "Name that column data_source"),
    "data.datagen.path": (None, "Remove it"),
    f"{MODEL}.lora.rank": (0, f"It is Megatron's: use {MODEL}.lora_rank"),
    f"{MODEL}.lora.adapter_path": (None, f"It is Megatron's: use {MODEL}.lora_adapter_path"),
    f"{ACTOR}.ppo_micro_batch_size": (None, f"Use {ACTOR}.ppo_micro_batch_size_per_gpu"),
    f"{ACTOR}.use_prefix_grouper": (False, "fast_step shares prefixes where it can"),
    f"{ACTOR}.freeze_vision_tower": (False, "Remove it"),
    f"{ACTOR}.optim.total_training_steps": (-1, "The schedule follows steps="),
    f"{REF}.log_prob_micro_batch_size": (None, f"Use {REF}.log_prob_micro_batch_size_per_gpu"),
    f"{ROLLOUT}.log_prob_micro_batch_size": (None, f"Use {ROLLOUT}.log_prob_micro_batch_size_per_gpu"),
    f"{ROLLOUT}.do_sample": (True, "Training always samples"),
    f"{ROLLOUT}.repetition_penalty": (1.0, "Remove it"),
    f"{ROLLOUT}.over_sample_rate": (0, "Remove it"),
    f"{ROLLOUT}.multi_stage_wake_up": (False, "Remove it"),
    "actor_rollout_ref.hybrid_engine": (True, "Training and rollout share the GPUs"),
    "actor_rollout_ref.nccl_timeout": (600, "Use stall_minutes="),
    "critic.ppo_micro_batch_size": (None, "Use critic.ppo_micro_batch_size_per_gpu"),
    "critic.optim.total_training_steps": (-1, "The schedule follows steps="),
    "trainer.balance_batch": (True, "Ranks are always balanced"),
    "trainer.esi_redundant_time": (0, "SIGTERM saves a checkpoint"),
    "trainer.ray_wait_register_center_timeout": (300, "Use stall_minutes="),
}


def honour_or_refuse(config: DictConfig, given: Given) -> None:
    for key, (default, advice) in _REFUSED.items():
        if (value := OmegaConf.select(config, key, default=default)) != default:
            raise MathforgeError(f"veRL would ignore {key}={value}. {advice}.")
    for key in given:
        if key.startswith("reward_model.") and not key.startswith((*_MOVED, *_PASSED_ON)):
            raise MathforgeError(f"veRL would ignore {key}. Reward settings are under reward.")
    for old, new in _MOVED.items():
        if section := OmegaConf.select(config, old):
            for key, value in flatten(OmegaConf.to_container(section)):
                if value is not None:
                    _pass_on(config, given, f"{old}.{key}", f"{new}.{key}", value)
    for old, (default, *keys) in _PASSED_ON.items():
        if (value := OmegaConf.select(config, old, default=default)) != default:
            for new in keys:
                _pass_on(config, given, old, new, value)
    _honour_clip_ratio(config, given)
    _honour_critic_micro_batches(config, given)
    _check_validation_sampling(config, given)
    if f"{ACTOR}.use_remove_padding" in given:
        _pass_on(config, given, f"{ACTOR}.use_remove_padding", f"{MODEL}.use_remove_padding")
    if "trainer.remove_previous_ckpt_in_save" in given:  # veRL would delete the old one before it saves the new.
        del config.trainer.remove_previous_ckpt_in_save
        config.trainer.max_actor_ckpt_to_keep = int(config.trainer.max_actor_ckpt_to_keep) or None


def _pass_on(config: DictConfig, given: Given, old: str, new: str, value: Any = None) -> None:
    value = given[old] if value is None else value
    if new in given and OmegaConf.select(config, new) != value:
        if old in given:
            raise MathforgeError(f"{old}={value} conflicts with {new}={given[new]}. Give only one of the two.")
        return
    OmegaConf.update(config, new, value, force_add=True)
    if old in given:
        given[new] = value


def _honour_clip_ratio(config: DictConfig, given: Given) -> None:
    """veRL reads it only where the two bounds are null, and they default to 0.2."""
    if f"{ACTOR}.clip_ratio" in given:
        actor = config.actor_rollout_ref.actor
        for bound in ("clip_ratio_low", "clip_ratio_high"):
            if f"{ACTOR}.{bound}" in given or actor.clip_ratio == _VERLS_CLIP:
                continue
            if actor[bound] != _VERLS_CLIP:
                raise MathforgeError(f"clip_ratio conflicts with the method's {bound}={actor[bound]}. Set that key.")
            actor[bound] = actor.clip_ratio


def _honour_critic_micro_batches(config: DictConfig, given: Given) -> None:
    """veRL's critic always batches by tokens, with one limit for both of its passes."""
    critic = config.critic
    if critic.ppo_micro_batch_size_per_gpu and not critic.use_dynamic_bsz:
        critic.fsdp.use_dynamic_bsz = False
        critic.fsdp.micro_batch_size_per_gpu = critic.ppo_micro_batch_size_per_gpu
        critic.fsdp.infer_micro_batch_size_per_gpu = critic.forward_micro_batch_size_per_gpu
    if critic.forward_max_token_len_per_gpu < critic.ppo_max_token_len_per_gpu:
        critic.ppo_infer_max_token_len_per_gpu = critic.forward_max_token_len_per_gpu


def _check_validation_sampling(config: DictConfig, given: Given) -> None:
    """The temperature alone decides."""
    key, options = f"{ROLLOUT}.val_kwargs.do_sample", config.actor_rollout_ref.rollout.val_kwargs
    if key in given and options.do_sample != (options.temperature != 0):
        raise MathforgeError(
            f"veRL would ignore {key}={options.do_sample}, and validate at temperature {options.temperature}. "
            f"Set {ROLLOUT}.val_kwargs.temperature: 0 is greedy."
        )
