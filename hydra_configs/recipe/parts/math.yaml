# @package _global_
# DGPO's setting on MATH (Dai et al., arXiv:2601.20614): no KL, no entropy bonus, no weight decay.
defaults: [papers, _self_]

steps: 230

prompt:
  system: Please reason step by step, and put your final answer within \boxed{}.

data:
  train_files: DigitalLearningGmbH/MATH-lighteval:default:train
  train_batch_size: 32
  max_prompt_length: 512
  max_response_length: 1024

actor_rollout_ref:
  actor:
    optim:
      lr: 5.0e-7
      weight_decay: 0.0
  rollout:
    val_kwargs:
      do_sample: true
      temperature: 0.6
      top_p: 0.95
