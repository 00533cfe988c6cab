defaults:
  - sma
  - _self_

start: 600
