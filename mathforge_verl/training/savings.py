"""Decides which of the fast step's savings leave a run's result as it is. docs/fast-step.md explains each."""

from dataclasses import dataclass, field
from typing import Any

from omegaconf import DictConfig

from mathforge_verl.modeling.support import has_dropout, why_no_prefix_sharing

# In these, a row's loss is 0 when its advantages are, and does not depend on the other rows.
ROW_WISE_LOSSES = ("vanilla", "gspo", "gpg", "cispo", "sapo")


@dataclass(frozen=True)
class Savings:
    skip_zero_rows: bool = False
    reuse_log_probs: bool = False
    share_prefixes: bool = False
    trim_output_layer: bool = False
    onednn_products: bool = False
    # Nothing before the update reads the old log-probs, so their pass can wait until the rows are chosen.
    advantages_first: bool = False
    why_off: dict[str, str] = field(default_factory=dict)


def has_regulariser(config: DictConfig) -> bool:
    """Whether the actor's loss has a gradient even where all advantages are zero."""
    actor = config.actor_rollout_ref.actor
    return bool(actor.use_kl_loss and actor.kl_loss_coef) or actor.entropy_coeff != 0


def plan_savings(config: DictConfig, model_config: Any, longest: int) -> Savings:
    """`model_config` is the transformers config, and `longest` the most tokens in a prompt and its response."""
    if not config.fast_step:
        return Savings()
    actor, model = config.actor_rollout_ref.actor, config.actor_rollout_ref.model
    correction = config.algorithm.rollout_correction or {}
    loss = actor.policy_loss.loss_mode
    several_mini_batches = actor.ppo_mini_batch_size < config.data.train_batch_size
    sequence_parallel = max(actor.ulysses_sequence_parallel_size, actor.fsdp_config.ulysses_sequence_parallel_size) > 1
    dropout = {"the model has dropout": has_dropout(model_config) or model.lora_adapter_path is not None}
    needs_old_log_probs = {
        "KL is in the reward": config.algorithm.use_kl_in_reward,
        "rollout correction is on": any(correction.get(key) for key in ("rollout_is", "rollout_rs", "bypass_mode")),
        "the estimator reads the old log-probs": "optimal_token_baseline" in config.algorithm.adv_estimator,
    }
    needs_stock_logits = {
        "fused kernels replace the output layer": model.use_fused_kernels,
        "sequence parallelism splits the rows": sequence_parallel,
        "calculate_sum_pi_squared is on": actor.calculate_sum_pi_squared,
        "the model takes more than text": model_config.get_text_config() is not model_config,
    }
    unsupported = why_no_prefix_sharing(model_config, longest)
    obstacles = {
        "skip_zero_rows": {
            "a KL loss covers every row": actor.use_kl_loss,
            "an entropy bonus covers every row": actor.entropy_coeff != 0,
            "calculate_entropy asks for every row": actor.calculate_entropy,
            f"the '{loss}' loss is not known to treat rows separately": loss not in ROW_WISE_LOSSES,
            "the loss is scaled by each micro-batch's length": (
                actor.loss_agg_mode == "seq-mean-token-sum-norm" and actor.loss_scale_factor is None
            ),
            "mini-batches are shuffled inside the workers": several_mini_batches and actor.shuffle,
        },
        "reuse_log_probs": {
            "there are several updates a step": several_mini_batches or actor.ppo_epochs > 1,
            **needs_old_log_probs,
            **dropout,
        },
        "share_prefixes": {
            "remove-padding would let responses see each other": model.use_remove_padding,
            "the attention kernel takes no mask": model_config._attn_implementation not in ("sdpa", "eager"),
            str(unsupported): unsupported,
            **needs_stock_logits,
            **dropout,
        },
        "trim_output_layer": needs_stock_logits,
    }
    reasons = {saving: [why for why, holds in found.items() if holds] for saving, found in obstacles.items()}
    return Savings(
        **{saving: not found for saving, found in reasons.items()},
        onednn_products=config.trainer.device == "cpu",
        advantages_first=not any(needs_old_log_probs.values()),
        why_off={saving: " and ".join(found) for saving, found in reasons.items() if found},
    )
