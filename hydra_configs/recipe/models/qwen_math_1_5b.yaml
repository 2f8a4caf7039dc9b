# @package _global_
model_path: Qwen/Qwen2.5-Math-1.5B
