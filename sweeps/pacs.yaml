# Six algorithms with default hyperparameters, on one benchmark.
defaults:
  - defaults
  - _self_

hydra:
  sweeper:
    params:
      dataset: pacs
