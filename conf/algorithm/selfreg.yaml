_target_: dgbench.algorithms.selfreg.SelfReg
feature_weight: 0.3
