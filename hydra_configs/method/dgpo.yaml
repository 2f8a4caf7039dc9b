# @package _global_
# DGAE advantages, DQW question weights and the mean over valid groups (Dai et al., arXiv:2601.20614).
method:
  name: dgpo
  question_weight:
    name: dqw
    temperature: 2.0
  valid_mean: true

algorithm:
  adv_estimator: dgae

actor_rollout_ref:
  rollout:
    n: 8
  actor:
    ppo_mini_batch_size: ${data.train_batch_size}
