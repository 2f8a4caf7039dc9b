# @package _global_
# DGAE advantages, DQW question weights and the mean over valid groups (Dai et al., arXiv:2601.20614).
defaults: [parts/groups, parts/dgpo, _self_]

method:
  name: dgpo
