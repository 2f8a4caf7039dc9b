# @package _global_
# The authors give this model one rate and batch size for both data sets, and two epochs of MATH.
model_path: deepseek-ai/deepseek-math-7b-base
steps: null
notes:
  - The paper first fine-tunes DeepSeek-Math-7B on 80,000 worked solutions. To match it, name such a model in model_path.

data:
  train_batch_size: 32

actor_rollout_ref:
  actor:
    optim:
      lr: 1.0e-6
