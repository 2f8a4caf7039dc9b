# @package _global_
# MaxRL: (r - mean) / mean (arXiv:2602.02710).
defaults: [parts/groups, _self_]

method:
  name: maxrl

algorithm:
  adv_estimator: maxrl
