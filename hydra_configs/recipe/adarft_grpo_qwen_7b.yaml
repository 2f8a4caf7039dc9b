# @package _global_
defaults: [parts/adarft_grpo, models/adarft_qwen_7b]
