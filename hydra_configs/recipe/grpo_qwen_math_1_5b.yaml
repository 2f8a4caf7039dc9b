# @package _global_
defaults:
  - dgpo_qwen_math_1_5b
  - override /method: grpo
