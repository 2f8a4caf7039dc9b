# `mathforge train`: veRL's ppo_trainer, then this file, then the groups, then the command line.
defaults:
  - ppo_trainer
  - _self_
  - method: dgpo
  - curriculum: uniform
  - hardware: gpu
  - recipe: null

model_path: null  # a folder or a hub id, for the actor, the reference and the critic
steps: null  # null runs trainer.total_epochs epochs
seed: 0
run_dir: runs/${now:%Y%m%d-%H%M%S}-${method.name}
fast_step: true  # false gives veRL's plain step
hold_out: 256  # without data.val_files: this many training prompts, at most a tenth, validate instead

grading:
  last_number: false  # take a finished response's last number when it marks no answer

method:
  name: verl  # what is left when algorithm.adv_estimator is given without a method
  question_weight:
    name: equal
  valid_mean: false

data:
  train_files: null
  val_files: null
  seed: ${seed}

actor_rollout_ref:
  model:
    path: ${model_path}
  actor:
    data_loader_seed: ${seed}
    fsdp_config:
      seed: ${seed}
  rollout:
    seed: ${seed}
    engine_kwargs:
      torch:
        share_prefixes: ${fast_step}

critic:
  data_loader_seed: ${seed}
  model:
    path: ${actor_rollout_ref.model.path}
  fsdp:
    seed: ${seed}

trainer:
  total_training_steps: ${steps}
  logger: [console]
  project_name: mathforge
  experiment_name: ${method.name}-${curriculum.name}-seed${seed}
  default_local_dir: ${run_dir}/checkpoints
  # Both also happen at the last step.
  save_freq: 100
  test_freq: 20
