# @package _global_
# DGPO's second ablation: that mean and DGAE, without DQW.
defaults: [dgpo_valid_mean, _self_]

method:
  name: dgpo_dgae

algorithm:
  adv_estimator: dgae
