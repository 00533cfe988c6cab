# @package _global_
# The defaults of WILDS's examples: iWildCam's, with Camelyon17's under `when`.
defaults:
  - domainbed
  - _self_
  - override /augment: none

protocol:
  steps: 120  # so a tenth of the steps lie between two evaluations

eval_every: 12
epochs: 12
pooled_batch_size: 16
domains_per_step: 2
lr: 3.0e-5
freeze_bn: false
split: official
whole_target: true

search: {batch_size: null, dropout: null}

when:
  dataset=camelyon17:
    epochs: 10
    pooled_batch_size: 32
    optimizer: sgd
    lr: 1.0e-3
    weight_decay: 0.01
    search:
      lr: {base: 10, uniform: [-4, -2]}
  algorithm=irm: {algorithm.penalty_weight: 1.0}
  algorithm=coral: {algorithm.penalty_weight: 10.0}
  algorithm=coral dataset=camelyon17: {algorithm.penalty_weight: 0.1}
