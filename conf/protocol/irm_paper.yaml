# @package _global_
# The recipes for ColoredMNIST in the code of the IRM and V-REx papers. Their authors chose them with the target's labels.
defaults:
  - domainbed
  - _self_
  - override /head: one_logit

protocol:
  selection: last
  steps: 501

eval_every: 100
full_batch: true
lr: 1.0e-3
weight_decay: 2.0e-3  # the gradient of 0.001 times the squared norm
split: official
whole_target: true

search: {lr: null, batch_size: null, weight_decay: null, dropout: null}

when:
  # Step counts are written for 5,001 steps: these are 190 and 100 of 501.
  algorithm=irm:
    algorithm:
      penalty_weight: 91257.18613115903
      anneal_steps: 1897
      original: true
      recipe: {lr: 4.898536566546834e-4, weight_decay: 2.21589136e-3, backbone.width: 390}
  algorithm=vrex:
    algorithm: {penalty_weight: 1.0e4, anneal_steps: 998, original: true}
