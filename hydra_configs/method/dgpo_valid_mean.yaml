# @package _global_
# DGPO's first ablation: GRPO with the mean over valid groups.
defaults: [grpo, _self_]

method:
  name: dgpo_valid_mean
  valid_mean: true
