# @package _global_
defaults: [parts/adarft_grpo, models/adarft_qwen_math_1_5b]
