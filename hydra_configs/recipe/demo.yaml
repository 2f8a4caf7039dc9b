# @package _global_
# A 135M model learns to answer arithmetic in a few minutes on two cores.
defaults:
  - override /method: dgpo
  - override /curriculum: adarft
  - override /hardware: cpu

model_path: HuggingFaceTB/SmolLM2-135M-Instruct
steps: 20

grading:
  last_number: true  # this model almost never writes \boxed{}

data:
  train_files: demo:train
  val_files: demo:test
  train_batch_size: 8
  max_prompt_length: 64
  max_response_length: 24

actor_rollout_ref:
  model:
    enable_gradient_checkpointing: false
  actor:
    ppo_max_token_len_per_gpu: 768
    optim:
      lr: 1.0e-5
