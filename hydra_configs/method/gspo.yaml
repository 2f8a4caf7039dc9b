# @package _global_
# GSPO: a ratio for each sequence. Its clips act only with several updates a step.
defaults: [grpo, _self_]

method:
  name: gspo

actor_rollout_ref:
  actor:
    policy_loss:
      loss_mode: gspo
    loss_agg_mode: seq-mean-token-mean
    clip_ratio_low: 3.0e-4
    clip_ratio_high: 4.0e-4
