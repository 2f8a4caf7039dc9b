# @package _global_
# MathForge on Qwen2.5-Math-7B, on a Ray cluster of two nodes with eight GPUs each.
defaults: [mathforge_qwen_math_7b, _self_]

trainer:
  nnodes: 2
