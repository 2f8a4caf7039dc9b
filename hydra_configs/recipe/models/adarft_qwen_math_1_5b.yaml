# @package _global_
defaults: [qwen_math_1_5b, _self_]

data:
  max_response_length: 3000
