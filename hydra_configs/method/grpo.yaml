# @package _global_
# veRL's GRPO: (r - mean) / std within a group.
method:
  name: grpo

algorithm:
  adv_estimator: grpo

actor_rollout_ref:
  rollout:
    n: 8
  actor:
    ppo_mini_batch_size: ${data.train_batch_size}
