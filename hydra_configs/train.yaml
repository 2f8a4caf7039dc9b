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
run_dir: null  # null names a folder under runs/ after the settings, so that the same command continues
fast_step: true  # false gives veRL's plain step
plugins: []  # Python files that register estimators, question weights or curricula
hold_out: 256  # without data.val_files: this many training prompts, at most a tenth, validate instead
split_seed: null  # chooses the validation questions, when they are held out or sampled; null follows the seed
final_validation: true  # validate after the last step, unless trainer.test_freq is given
max_cut_off_share: 0.95  # five steps in a row with more responses cut off than this stop the run
stall_minutes: 120  # a stage that shows no progress for this long ends the run
accept_code_changes: false  # continue a run whose reward function, dataset class or plug-ins were edited
notes: []  # filled in: what was done to make the settings work

grading:
  last_number: false  # take a finished response's last number when it marks no answer
  accuracy_threshold: null  # for a reward function with no 0/1 `acc`: the least score of a right answer

prompt:  # null keeps what the data and the model have
  system: null
  instruction: null  # added once, to the last user message
  thinking: null  # the chat template's enable_thinking
  stop: []  # further end tokens

method:
  name: verl  # what is left when veRL's keys choose the estimator
  question_weight:
    name: equal
  valid_mean: false

# Below, all that differs from veRL's defaults.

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

critic:
  data_loader_seed: ${seed}
  model:
    path: ${actor_rollout_ref.model.path}
  fsdp:
    seed: ${seed}

trainer:
  total_training_steps: ${steps}
  logger: [console]
  default_local_dir: ${run_dir}/checkpoints
  save_freq: 20  # and at the last step
  max_actor_ckpt_to_keep: 2
