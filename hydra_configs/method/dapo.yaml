# @package _global_
# DAPO: a higher upper clip, silent groups drawn again, and a penalty near the length limit (arXiv:2503.14476).
defaults: [grpo, _self_]

method:
  name: dapo

algorithm:
  filter_groups:
    enable: true
    metric: acc
    max_num_gen_batches: 10

actor_rollout_ref:
  actor:
    clip_ratio_high: 0.28

reward:
  reward_manager:
    name: dapo
  reward_kwargs:
    max_resp_len: ${data.max_response_length}
    overlong_buffer_cfg:
      enable: true
      len: null  # a fifth of the limit
      penalty_factor: 1.0
      log: false
