# @package _global_
# What both papers share. A recipe sets nothing that a method's file does, so that method= still chooses the loss.
data:
  filter_overlong_prompts: true
  val_files: HuggingFaceH4/MATH-500:test

actor_rollout_ref:
  actor:
    clip_ratio_c: 1.0e+9  # no dual clip: veRL keeps a ratio below e^20
    optim:
      lr_scheduler_type: constant
      lr_warmup_steps_ratio: 0.0
  rollout:
    temperature: 1.0
    tensor_model_parallel_size: 1  # a 7B model fits on each GPU

trainer:
  test_freq: 10
