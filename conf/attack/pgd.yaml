defaults:
  - bim
  - _self_

random_start: true
