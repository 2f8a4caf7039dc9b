# @package _global_
defaults:
  - adarft
  - _self_
  - override /method: ppo

algorithm:
  use_kl_in_reward: true
  kl_ctrl:
    kl_coef: 0.001

actor_rollout_ref:
  actor:
    entropy_coeff: 0.001

critic:
  optim:
    lr: 1.0e-5
