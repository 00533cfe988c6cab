defaults:
  - _self_
  - override /protocol@_global_.protocol: digits
  - override /backbone@_global_.backbone: mlp
  - override /augment@_global_.augment: none

_target_: dgbench.datasets.digits.colored
name: colored_digits
image_size: 8
color_noise: {agree90: 0.1, agree80: 0.2, flipped: 0.9}
label_noise: 0.25
examples: 10000  # per domain
