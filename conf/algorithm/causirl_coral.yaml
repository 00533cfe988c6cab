defaults:
  - coral
  - _self_

_target_: dgbench.algorithms.causirl_coral.CausIRLCORAL
