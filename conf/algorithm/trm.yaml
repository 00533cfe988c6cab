_target_: dgbench.algorithms.trm.TRM
cos_weight: 1.0e-4
anneal_steps: 200
eta: 0.01

scale_with_steps: [anneal_steps]
search:
  cos_weight: {base: 10, uniform: [-5, 0], name: cos_lambda}
  anneal_steps: {base: 10, uniform: [0, 4], floor: true, name: iters}
  eta: {base: 10, uniform: [-3, -1], name: groupdro_eta}
