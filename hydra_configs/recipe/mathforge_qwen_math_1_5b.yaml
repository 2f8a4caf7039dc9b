# @package _global_
defaults:
  - parts/mqr
  - models/qwen_math_1_5b
  - override /method: dgpo
