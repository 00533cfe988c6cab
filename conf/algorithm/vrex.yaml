_target_: dgbench.algorithms.vrex.VREx
penalty_weight: 10.0
anneal_steps: 500
original: false  # as in its authors' code for ColoredMNIST; for full_batch=true

scale_with_steps: [anneal_steps]
search:
  penalty_weight: {base: 10, uniform: [-1, 5], name: vrex_lambda}
  anneal_steps: {base: 10, uniform: [0, 4], floor: true, name: vrex_penalty_anneal_iters}
