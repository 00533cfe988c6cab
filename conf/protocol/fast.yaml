# @package _global_
# DomainBed's splits and rules, with a short training. docs/fast.md says how it was chosen.
defaults:
  - domainbed
  - _self_
  - override /augment: fast

protocol:
  steps: 1000
  scale_with_steps: [warmup_steps]

batch_size: 8
lr: 7.0e-5
head_lr: 1.0e-3
schedule: cosine
warmup_steps: 100
eval_every: null

search:
  batch_size: null  # so that every draw trains on as many images

when:
  # As under frozen. A larger weight can stop learning, and there is no earlier evaluation to fall back on.
  algorithm=irm: {algorithm.penalty_weight: 1.0}
  algorithm=vrex: {algorithm.penalty_weight: 1.0}
  algorithm=iga: {algorithm.penalty_weight: 0.01}
  algorithm=ib_erm: {algorithm.penalty_weight: 0.01}
  algorithm=ib_irm: {algorithm.penalty_weight: 1.0, algorithm.ib_weight: 0.01}
  algorithm=eqrm: &one_rate {algorithm.late_lr: null, search: {algorithm.late_lr: null}}
  algorithm=rdm: {<<: *one_rate, algorithm.penalty_weight: 0.05}
  # Small networks start from scratch, as under digits.
  backbone=cnn: &scratch
    lr: 3.0e-3
    head_lr: null
    freeze_bn: false
    search:
      lr: {base: 10, uniform: [-3.5, -2]}
  backbone=mlp: *scratch
  algorithm=mixstyle backbone=cnn: {algorithm.stages: 1}
  algorithm=arm backbone=cnn: {algorithm.width: 8}
