# @package _global_
defaults: [parts/adarft_reinforce_pp, models/adarft_qwen_7b]
