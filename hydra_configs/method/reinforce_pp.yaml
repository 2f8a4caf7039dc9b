# @package _global_
# veRL's REINFORCE++: returns whitened over the batch, with no critic.
defaults: [parts/one_update, _self_]

method:
  name: reinforce_pp

algorithm:
  adv_estimator: reinforce_plus_plus
