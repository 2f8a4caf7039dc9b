# @package _global_
defaults:
  - parts/math
  - models/qwen_math_1_5b
  - override /method: dgpo
