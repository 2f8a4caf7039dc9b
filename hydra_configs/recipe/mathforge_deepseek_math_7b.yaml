# @package _global_
defaults:
  - parts/mqr
  - models/deepseek_math_7b
  - override /method: dgpo
