# @package _global_
# DomainBed's splits and rules, on the cached features of a frozen backbone.
defaults:
  - domainbed
  - _self_

protocol:
  steps: 1000

frozen: true
eval_every: 50
lr: 1.0e-3

search:
  lr: {uniform: [-4.5, -2.5]}

when:
  # The best of 1, 10 and 100 on source validation.
  algorithm=irm: {algorithm.penalty_weight: 1.0}
  algorithm=vrex: {algorithm.penalty_weight: 1.0}
  # The best on source validation of three or four powers of ten.
  algorithm=ocr: {algorithm.weight: 0.002}
  algorithm=iga: {algorithm.penalty_weight: 0.01}
  algorithm=ib_erm: {algorithm.penalty_weight: 0.01}
  algorithm=ib_irm: {algorithm.penalty_weight: 1.0, algorithm.ib_weight: 0.01}
  algorithm=cad: {algorithm.penalty_weight: 1.0e-3}
  algorithm=condcad: {algorithm.penalty_weight: 1.0e-3}
  # Their own rates are for a pretrained ResNet.
  algorithm=eqrm: &one_rate {algorithm.late_lr: null, search: {algorithm.late_lr: null}}
  algorithm=rdm: {<<: *one_rate, algorithm.penalty_weight: 0.05}
  algorithm=urm: {algorithm.lr_d: 1.0e-3, search: {algorithm.lr_d: {base: 10, uniform: [-5.5, -3.5]}}}
