# Six algorithms with default hyperparameters, on the three benchmarks.
defaults:
  - config
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: pacs,officehome,vlcs
      algorithm: erm,groupdro,irm,mldg,vrex,ocr
      seed: 0,1,2
