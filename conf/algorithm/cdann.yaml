defaults:
  - dann
  - _self_

_target_: dgbench.algorithms.cdann.CDANN
