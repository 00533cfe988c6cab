_target_: dgbench.algorithms.miro.MIRO
weight: 0.1
lr_scale: 10.0  # of the variances' learning rate

search:
  weight: {choice: [1.0, 0.1, 0.01, 0.001]}
