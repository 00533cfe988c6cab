# Each adaptation method on one source model, with and without the OCR term.
defaults:
  - config
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: rotated_digits
      adapt: none,joint,dann,shot,bn,tent,cotta
      adapt.ocr: 0,0.2
      seed: 0,1,2
