_target_: dgbench.algorithms.mldg_first_order.FirstOrderMLDG
beta: 1.0

search:
  beta: {base: 10, uniform: [-1, 1], name: mldg_beta}
