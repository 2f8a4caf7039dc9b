# @package _global_
defaults:
  - dgpo_qwen_3b
  - override /method: grpo
