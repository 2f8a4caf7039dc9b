# @package _global_
# DGPO on Qwen2.5-Math-1.5B with the paper's settings, on one 80 GB GPU.
defaults: [dgpo_qwen_math_1_5b, _self_]

actor_rollout_ref:
  rollout:
    gpu_memory_utilization: 0.4  # vLLM wakes beside the weights and Adam's state

trainer:
  n_gpus_per_node: 1
