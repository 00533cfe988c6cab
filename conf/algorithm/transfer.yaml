_target_: dgbench.algorithms.transfer.Transfer
weight: 1.0
delta: 2.0
d_steps: 10   # the rival's, by plain gradient ascent
lr_d: 1.0e-3

search:
  weight: {base: 10, uniform: [-2, 1], name: t_lambda}
  delta: {uniform: [0.1, 3]}
  d_steps: {choice: [1, 2, 5], name: d_steps_per_g}
  lr_d: {base: 10, uniform: [-4.5, -2.5]}
