# @package _global_
# ERM++ (Teterwak et al., WACV 2025) is ERM with a better recipe.
defaults:
  - erm@algorithm
  - _self_
  - override /averaging: ermpp

algorithm:
  recipe:
    head_steps: 500
    freeze_bn: false

when:
  algorithm=ermpp backbone=resnet50: {algorithm.recipe.backbone.model: resnet50.ram_in1k}
