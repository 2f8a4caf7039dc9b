# @package _global_
# Dr.GRPO: r - mean, and the token sum over a constant length.
defaults: [grpo, _self_]

method:
  name: dr_grpo

algorithm:
  norm_adv_by_std_in_grpo: false

actor_rollout_ref:
  actor:
    loss_agg_mode: seq-mean-token-sum-norm
    loss_scale_factor: ${data.max_response_length}  # Unset, the loss would depend on the micro-batches.
