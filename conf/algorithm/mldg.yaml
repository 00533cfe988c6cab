_target_: dgbench.algorithms.mldg.MLDG
beta: 1.0
inner_lr: 1.0e-3
meta_test_domains: 1  # -1 for all but one

search:
  beta: {base: 10, uniform: [-1, 1], name: mldg_beta}
  inner_lr: {base: 10, uniform: [-4, -2]}
