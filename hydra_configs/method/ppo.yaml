# @package _global_
# veRL's PPO: GAE with a critic.
method:
  name: ppo

algorithm:
  adv_estimator: gae

actor_rollout_ref:
  rollout:
    n: 1
  actor:
    ppo_mini_batch_size: ${data.train_batch_size}
