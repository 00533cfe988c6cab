defaults:
  - _self_
  - override /backbone@_global_.backbone: clip_b16
  - override /head@_global_.head: text
  - override /averaging@_global_.averaging: clipood

_target_: dgbench.algorithms.clipood.CLIPood
margin: 0.3
recipe:
  optimizer: adamw
  lr: 5.0e-6
  weight_decay: 0.1
  schedule: cosine
  batch_size: 12

search:
  margin: {uniform: [0.1, 0.5]}
