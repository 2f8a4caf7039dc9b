# @package _global_
# FSDP2 ranks over gloo in fp32, a PyTorch rollout, and sizes for a small model on a laptop.
hold_out: 32

data:
  train_batch_size: 8
  max_prompt_length: 4096  # only a limit: prompts are not padded to it
  max_response_length: 128
  dataloader_num_workers: 0

actor_rollout_ref:
  model:
    use_remove_padding: false
    override_config:
      attn_implementation: sdpa
  actor:
    strategy: fsdp2
    use_torch_compile: false
    ppo_max_token_len_per_gpu: 4608
    fsdp_config: &fp32
      use_torch_compile: false
      mixed_precision: {param_dtype: fp32, reduce_dtype: fp32, buffer_dtype: fp32}
  ref:
    fsdp_config: *fp32
  rollout:
    name: torch
    dtype: float32
    tensor_model_parallel_size: 1
    agent:
      num_workers: 1

critic:
  strategy: fsdp2
  ppo_max_token_len_per_gpu: ${actor_rollout_ref.actor.ppo_max_token_len_per_gpu}
  model:
    use_remove_padding: false
    override_config:
      attn_implementation: sdpa
  fsdp: *fp32

reward:
  num_workers: 1

transfer_queue:
  backend:
    SimpleStorage:
      num_data_storage_units: 1

trainer:
  device: cpu
  n_gpus_per_node: 1  # ranks
