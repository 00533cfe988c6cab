_target_: dgbench.adaptation.joint.Joint
setting: with sources
steps: 300
ocr: 0.0  # the weight of the OCR term
lambda_0: 0.5
