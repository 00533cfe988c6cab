_target_: dgbench.adaptation.tent.Tent
setting: test-time
batch_size: 64
lr: 1.0e-3
ocr: 0.0  # the weight of the OCR term
lambda_0: 0.5
