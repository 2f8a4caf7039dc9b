# @package _global_
defaults:
  - adarft
  - _self_
  - override /method: grpo

actor_rollout_ref:
  actor:
    use_kl_loss: true
    kl_loss_type: low_var_kl
    kl_loss_coef: 0.001
    entropy_coeff: 0.001
