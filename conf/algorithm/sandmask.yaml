_target_: dgbench.algorithms.sandmask.SANDMask
tau: 0.5
k: 10.0

search:
  tau: {uniform: [0, 1]}
  k: {base: 10, uniform: [-3, 5]}
