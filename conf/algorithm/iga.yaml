_target_: dgbench.algorithms.iga.IGA
penalty_weight: 1000.0

search:
  penalty_weight: {base: 10, uniform: [1, 5], name: penalty}
