# @package _global_
# Eight responses a question, and one update a step.
defaults: [one_update, _self_]

actor_rollout_ref:
  rollout:
    n: 8
