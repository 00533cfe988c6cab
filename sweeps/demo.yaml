# Six algorithms on built-in data.
defaults:
  - defaults
  - _self_

hydra:
  sweeper:
    params:
      dataset: rotated_digits
