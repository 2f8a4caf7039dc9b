# @package _global_
# AdaRFT's setting (Shi et al., arXiv:2504.05520). The paper draws pools of 10,000 from this set: see docs/gpu.md.
defaults:
  - papers
  - _self_
  - override /curriculum: adarft

steps: 100

prompt:
  instruction: Let's think step by step and output the final answer within \boxed{}.

data:
  train_files: lime-nlp/DeepScaleR_Difficulty:Difficulty Score:train
  train_batch_size: 1024
  max_prompt_length: 1024

actor_rollout_ref:
  actor:
    ppo_max_token_len_per_gpu: 8192  # an entropy bonus keeps the whole distribution of each token
    optim:
      lr: 1.0e-6
