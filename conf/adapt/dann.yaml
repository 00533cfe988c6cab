_target_: dgbench.adaptation.joint.AdversarialJoint
setting: with sources
steps: 300
weight: 1.0
width: 256
ocr: 0.0  # the weight of the OCR term
lambda_0: 0.5
