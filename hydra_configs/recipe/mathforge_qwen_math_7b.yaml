# @package _global_
defaults:
  - parts/mqr
  - models/qwen_math_7b
  - override /method: dgpo
