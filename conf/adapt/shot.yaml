_target_: dgbench.adaptation.shot.SHOT
setting: source-free
steps: 300
batch_size: 64
label_weight: 0.3
rounds: 15  # of pseudo-labelling
ocr: 0.0  # the weight of the OCR term
lambda_0: 0.5
