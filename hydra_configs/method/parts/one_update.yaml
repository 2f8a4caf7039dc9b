# @package _global_
# One update a step.
actor_rollout_ref:
  actor:
    ppo_mini_batch_size: ${data.train_batch_size}
