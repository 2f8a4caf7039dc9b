# @package _global_
# veRL's defaults, with vLLM.
actor_rollout_ref:
  rollout:
    name: vllm
