# @package _global_
model_path: Qwen/Qwen2.5-7B

data:
  max_response_length: 8000

actor_rollout_ref:
  actor:
    ulysses_sequence_parallel_size: 2

critic:
  ulysses_sequence_parallel_size: ${actor_rollout_ref.actor.ulysses_sequence_parallel_size}
