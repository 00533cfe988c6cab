# @package _global_
# DomainBed's values for its two MNIST datasets.
defaults:
  - domainbed
  - _self_

eval_every: 100
lr: 1.0e-3
batch_size: 64

search:
  lr: {uniform: [-4.5, -2.5]}
  batch_size: {uniform: [3, 9]}
  weight_decay: null
  dropout: null

when:
  algorithm=urm:
    algorithm.lr_d: 1.0e-3
    search:
      algorithm.lr_d: {base: 10, uniform: [-5.5, -3.5], name: urm_discriminator_lr}
  algorithm=adrmx:
    algorithm.recipe.lr: 3.0e-3
    search:
      lr: {choice: [5.0e-4, 1.0e-3, 2.0e-3, 3.0e-3]}
  algorithm=dann: &decay
    search:
      algorithm.weight_decay_d: {base: 10, uniform: [-6, -2]}
  algorithm=cdann: *decay
  algorithm=ermpp:
    algorithm.linear_lr: 5.0e-5
    search:
      algorithm.linear_lr: {base: 10, uniform: [-5, -3.5]}
