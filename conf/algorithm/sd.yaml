_target_: dgbench.algorithms.sd.SD
penalty_weight: 0.1

search:
  penalty_weight: {base: 10, uniform: [-5, -1], name: sd_reg}
