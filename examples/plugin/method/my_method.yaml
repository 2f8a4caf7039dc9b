# @package _global_
defaults: [grpo, _self_]

method:
  name: my_method
  question_weight:
    name: unsolved_share
    least: 0.25

algorithm:
  adv_estimator: sign
