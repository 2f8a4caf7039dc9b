# @package _global_
defaults:
  - parts/math
  - models/qwen_3b
  - override /method: dgpo
