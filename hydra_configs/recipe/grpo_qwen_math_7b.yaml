# @package _global_
defaults:
  - dgpo_qwen_math_7b
  - override /method: grpo
