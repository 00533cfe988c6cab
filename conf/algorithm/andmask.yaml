_target_: dgbench.algorithms.andmask.ANDMask
tau: 1.0

search:
  tau: {uniform: [0.5, 1]}
