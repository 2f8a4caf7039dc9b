# @package _global_
defaults:
  - parts/math
  - models/deepseek_math_7b
  - _self_
  - override /method: dgpo

trainer:
  total_epochs: 2
