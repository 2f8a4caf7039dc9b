# @package _global_
# DGPO's three parts, to lay over any loss.
method:
  question_weight:
    name: dqw
    temperature: 2.0
  valid_mean: true

algorithm:
  adv_estimator: dgae
