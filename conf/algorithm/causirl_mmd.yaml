defaults:
  - mmd
  - _self_

_target_: dgbench.algorithms.causirl_mmd.CausIRLMMD
