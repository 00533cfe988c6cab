defaults:
  - _self_
  - override /protocol@_global_.protocol: digits
  - override /backbone@_global_.backbone: cnn
  - override /augment@_global_.augment: digits

_target_: dgbench.datasets.digits.rotated
name: rotated_digits
image_size: 16
angles: [0, 20, 40, 60]
