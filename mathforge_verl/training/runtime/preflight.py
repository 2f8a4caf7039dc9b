"""The checks that need veRL, torch or the tokenizer. They run before Ray starts and load no weights."""

from collections.abc import Collection
from importlib.util import find_spec

from omegaconf import DictConfig
from verl.trainer.ppo.core_algos import ADV_ESTIMATOR_REGISTRY, POLICY_LOSS_REGISTRY
from verl.trainer.ppo.utils import need_reference_policy
from verl.utils.config import omega_conf_to_dataclass, validate_config
from verl.utils.device import auto_set_device, get_device_name
from verl.utils.tracking import Tracking
from verl.workers.config import HFModelConfig

from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.parts import has_critic
from mathforge_verl.training.resources import local_gpus


def check_hardware(config: DictConfig, embedded: bool) -> None:
    auto_set_device(config)
    if not embedded or get_device_name() != "cuda":
        return
    local_gpus(config.trainer.n_gpus_per_node)
    rollout = config.actor_rollout_ref.rollout.name
    if rollout in ("vllm", "sglang") and not find_spec(rollout):
        advice = "Run `make install-gpu`" if rollout == "vllm" else "Install 'verl[sglang]==0.9.1'"
        raise MathforgeError(f"The {rollout} rollout is not installed. {advice}.")


def load_model_config(config: DictConfig, dry_run: bool = False) -> HFModelConfig:
    """Has veRL check its own settings, and returns the model's tokenizer and config."""
    if dry_run and config.actor_rollout_ref.rollout.name == "vllm" and not find_spec("vllm"):
        config = config.copy()
        config.actor_rollout_ref.rollout.name = "torch"  # With LoRA, veRL's checks import vLLM.
    try:
        validate_config(config, need_reference_policy(config), has_critic(config))
        omega_conf_to_dataclass(config.actor_rollout_ref.rollout)
    except Exception as error:
        raise MathforgeError(f"veRL rejects the settings: {error.__cause__ or error}") from error
    try:
        model = omega_conf_to_dataclass(config.actor_rollout_ref.model)
    except Exception as error:
        raise MathforgeError(f"Cannot load the model {config.model_path}: {error.__cause__ or error}") from error
    # After the model's settings: their external_lib may register more names.
    _check_registered("algorithm.adv_estimator", config.algorithm.adv_estimator, ADV_ESTIMATOR_REGISTRY)
    _check_registered("policy loss", config.actor_rollout_ref.actor.policy_loss.loss_mode, POLICY_LOSS_REGISTRY)
    logger = config.trainer.logger
    for name in [logger] if isinstance(logger, str) else logger:
        _check_registered("trainer.logger", name, Tracking.supported_backend)
    return model


def _check_registered(kind: str, name: str, registry: Collection[str]) -> None:
    if name not in registry:
        raise MathforgeError(f"Unknown {kind} '{name}'. Choose from: {', '.join(sorted(registry))}.")


def check_lengths(config: DictConfig, model: HFModelConfig, longest: int) -> None:
    """`longest` is the longest prompt plus the response limit."""
    limits = {"the model's context": getattr(model.hf_config.get_text_config(), "max_position_embeddings", None)}
    limits["actor_rollout_ref.rollout.max_model_len"] = config.actor_rollout_ref.rollout.max_model_len
    actor = config.actor_rollout_ref.actor
    if actor.use_dynamic_bsz:
        budget = actor.ppo_max_token_len_per_gpu * actor.ulysses_sequence_parallel_size
        limits["actor_rollout_ref.actor.ppo_max_token_len_per_gpu"] = budget
    for name, limit in limits.items():
        if limit and longest > limit:
            raise MathforgeError(
                f"The longest prompt plus data.max_response_length makes {longest} tokens, more than {name} ({limit})."
            )
