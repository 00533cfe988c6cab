# ERM with SWAD.
defaults:
  - erm
  - _self_
  - override /averaging@_global_.averaging: swad
