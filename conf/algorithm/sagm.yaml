_target_: dgbench.algorithms.sagm.SAGM
rho: 0.05
alpha: 1.0e-3

search:
  rho: {choice: [0.01, 0.02, 0.05, 0.1]}
  alpha: {choice: [0.01, 0.02, 0.05, 0.1]}
