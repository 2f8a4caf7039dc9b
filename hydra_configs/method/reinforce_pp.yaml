# @package _global_
# veRL's REINFORCE++: returns whitened over the batch, with no critic.
method:
  name: reinforce_pp

algorithm:
  adv_estimator: reinforce_plus_plus

actor_rollout_ref:
  rollout:
    n: 1
  actor:
    ppo_mini_batch_size: ${data.train_batch_size}
