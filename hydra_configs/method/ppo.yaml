# @package _global_
# veRL's PPO: GAE with a critic.
defaults: [parts/one_update, _self_]

method:
  name: ppo

algorithm:
  adv_estimator: gae
