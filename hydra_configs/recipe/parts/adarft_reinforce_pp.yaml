# @package _global_
defaults:
  - adarft
  - _self_
  - override /method: reinforce_pp

actor_rollout_ref:
  actor:
    use_kl_loss: true
    kl_loss_type: mse
    kl_loss_coef: 0.001
