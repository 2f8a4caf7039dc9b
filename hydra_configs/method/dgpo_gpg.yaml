# @package _global_
# DGPO on GPG's loss. The mean over valid groups takes the place of GPG's factor.
defaults: [gpg, parts/dgpo, _self_]

method:
  name: dgpo_gpg
