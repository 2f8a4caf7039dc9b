# @package _global_
# veRL's RLOO: r minus the mean of the group's other responses.
defaults: [parts/groups, _self_]

method:
  name: rloo

algorithm:
  adv_estimator: rloo
