defaults:
  - _self_
  - override /backbone@_global_.backbone: clip_b16
  - override /head@_global_.head: text

_target_: dgbench.algorithms.zeroshot.ZeroShot
recipe:
  frozen: true  # so all targets and seeds share one pass over the images
  tune: head
