defaults:
  - fgsm
  - _self_

steps: 10
step_size: 0.25
