_target_: dgbench.adaptation.cotta.CoTTA
setting: test-time
batch_size: 64
lr: 1.0e-3       # of Adam. This and the next three are the authors' values for CIFAR-10.
decay: 0.999     # of the teacher's moving average
restore: 0.01    # the chance per step that a weight returns to its source value
confidence: 0.92 # below this, the teacher averages over augmented views
views: 32
ocr: 0.0  # the weight of the OCR term
lambda_0: 0.5
