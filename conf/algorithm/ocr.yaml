_target_: dgbench.algorithms.ocr.OCR
weight: 0.2
lambda_0: 0.5

search:
  weight: {base: 10, uniform: [-2, 0]}
  lambda_0: {uniform: [0.1, 0.9]}
