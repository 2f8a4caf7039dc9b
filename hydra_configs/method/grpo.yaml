# @package _global_
# veRL's GRPO: (r - mean) / std within a group.
defaults: [parts/groups, _self_]

method:
  name: grpo

algorithm:
  adv_estimator: grpo
