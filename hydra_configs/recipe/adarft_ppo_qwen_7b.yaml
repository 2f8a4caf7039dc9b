# @package _global_
defaults: [parts/adarft_ppo, models/adarft_qwen_7b]
