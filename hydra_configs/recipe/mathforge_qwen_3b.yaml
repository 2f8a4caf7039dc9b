# @package _global_
defaults:
  - parts/mqr
  - models/qwen_3b
  - override /method: dgpo
