# @package _global_
# DGPO on an adapter for Qwen2.5-Math-7B, on one 80 GB GPU. The paper has no such run: rank and rate are not tuned.
defaults: [single_gpu, models/qwen_math_7b, _self_]

actor_rollout_ref:
  model:
    lora_rank: 32
    lora_alpha: 32
  actor:
    ppo_max_token_len_per_gpu: 8192
    optim:
      lr: 1.0e-5
    fsdp_config:
      param_offload: true  # 30 GB of frozen weights make room for vLLM
  rollout:
    load_format: safetensors  # vLLM reads the base model itself, and is sent only the adapter
    layered_summon: true
