# @package _global_
# GPG: the plain policy gradient on r - mean, times groups / valid groups. veRL's gpg estimator has another factor.
defaults: [grpo, _self_]

method:
  name: gpg
  question_weight:
    name: gpg_alpha

algorithm:
  norm_adv_by_std_in_grpo: false

actor_rollout_ref:
  actor:
    policy_loss:
      loss_mode: gpg
