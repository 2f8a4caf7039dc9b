# @package _global_
defaults: [parts/adarft_reinforce_pp, models/adarft_qwen_math_1_5b]
