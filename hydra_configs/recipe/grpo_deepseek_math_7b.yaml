# @package _global_
defaults:
  - dgpo_deepseek_math_7b
  - override /method: grpo
