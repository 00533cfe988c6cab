# ERM and OCR under three attacks, on the held-out domain.
defaults:
  - config
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: rotated_digits
      algorithm: erm,ocr
      attack: fgsm,bim,pgd
      attack.epsilon: 0,1,2,4,8
      seed: 0,1,2
