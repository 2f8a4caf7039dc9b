# @package _global_
# The same on the authors' MQR data: MATH and three rewrites of each question, for one epoch.
defaults: [math, _self_]

steps: null

data:
  train_files: YanqiDai/MathForge_MATH-augmented:default:train
  train_batch_size: 128

actor_rollout_ref:
  actor:
    optim:
      lr: 1.0e-6

trainer:
  total_epochs: 1
