# @package _global_
# DomainBed's defaults since July 2024. Its published tables did not use them.
defaults:
  - domainbed
  - _self_
  - override /backbone: resnet50_augmix

freeze_bn: false
