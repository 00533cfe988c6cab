# @package _global_
defaults:
  - _self_
  - override /averaging: ermpp

algorithm:
  _target_: dgbench.algorithms.ermpp.ERMPlusPlus
  linear_lr: ${lr}  # while the head trains alone
  recipe:
    head_steps: 500
    freeze_bn: false
  search:
    linear_lr: ${search.lr}

when:
  algorithm=ermpp backbone=resnet50: {algorithm.recipe.backbone.model: resnet50.ram_in1k}
