_target_: dgbench.algorithms.coral.CORAL
penalty_weight: 1.0

search:
  penalty_weight: {base: 10, uniform: [-1, 1], name: mmd_gamma}
