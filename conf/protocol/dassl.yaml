# @package _global_
defaults:
  - domainbed
  - _self_
  - override /backbone: resnet18
  - override /augment: dassl

protocol:
  selection: last
  steps: 5000

epochs: 50
pooled_batch_size: 64
eval_every: 500
lr: 1.0e-3
weight_decay: 5.0e-4
optimizer: sgd
schedule: cosine
freeze_bn: false
split: official
whole_target: true

search: {lr: null, batch_size: null, weight_decay: null, dropout: null}
