# @package _global_
# DGPO on DAPO.
defaults: [dapo, parts/dgpo, _self_]

method:
  name: dgpo_dapo
