# @package _global_
defaults:
  - parts/math
  - models/qwen_math_7b
  - override /method: dgpo
