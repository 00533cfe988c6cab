defaults:
  - cad
  - _self_

_target_: dgbench.algorithms.condcad.CondCAD
