# @package _global_
# GRPO's advantage, reweighted by the question's accuracy (Zhang and Zuo 2025).
defaults: [parts/groups, _self_]

method:
  name: grpo_ad

algorithm:
  adv_estimator: grpo_ad
