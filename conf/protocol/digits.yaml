# @package _global_
# DomainBed's splits and rules, for small networks trained from scratch.
defaults:
  - domainbed
  - _self_

protocol:
  steps: 300

eval_every: 30
lr: 3.0e-3
freeze_bn: false

search:
  lr: {uniform: [-3.5, -2]}

when:
  # The best of 1, 10 and 100 on source validation.
  algorithm=irm: {algorithm.penalty_weight: 1.0}
  algorithm=vrex: {algorithm.penalty_weight: 1.0}
  # The best on source validation of three or four powers of ten, or the larger in a tie.
  algorithm=iga: {algorithm.penalty_weight: 0.1}
  algorithm=ib_erm: {algorithm.penalty_weight: 0.1}
  algorithm=ib_irm: {algorithm.penalty_weight: 1.0, algorithm.ib_weight: 1.0}
  algorithm=cad: {algorithm.penalty_weight: 1.0e-3}
  algorithm=condcad: {algorithm.penalty_weight: 1.0e-3}
  algorithm=mixstyle: {algorithm.stages: 1}
  algorithm=arm: {algorithm.width: 8}  # 64 would be far larger than the network that it serves
  # Their own rates are for a pretrained ResNet.
  algorithm=eqrm: &one_rate {algorithm.late_lr: null, search: {algorithm.late_lr: null}}
  algorithm=rdm: {<<: *one_rate, algorithm.penalty_weight: 0.5}
  algorithm=urm: {algorithm.lr_d: 1.0e-3, search: {algorithm.lr_d: {base: 10, uniform: [-5.5, -3.5]}}}
