# @package _global_
defaults:
  - domainbed
  - _self_

protocol:
  selection: pooled
  steps: 10000

eval_every: 500
batch_size: 12
lr: 5.0e-4
weight_decay: 5.0e-4
optimizer: sgd
nesterov: true
schedule: cosine
freeze_bn: false
whole_target: true

search: {lr: null, batch_size: null, weight_decay: null, dropout: null}

when:
  dataset=pacs: {freeze_bn: true, dropout: 0.1}
  algorithm=erm: {lr: 1.0e-3}
  # 250 of 5,001 steps is 500 of 10,000.
  algorithm=irm: {algorithm.penalty_weight: 1.0, algorithm.anneal_steps: 250}
  algorithm=vrex: {algorithm.penalty_weight: 3.0, algorithm.anneal_steps: 250}
  algorithm=mldg: {algorithm.meta_test_domains: -1}
