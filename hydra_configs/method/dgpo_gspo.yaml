# @package _global_
# DGPO on GSPO.
defaults: [gspo, parts/dgpo, _self_]

method:
  name: dgpo_gspo
