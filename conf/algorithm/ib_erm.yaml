_target_: dgbench.algorithms.ib_erm.IBERM
penalty_weight: 100.0
anneal_steps: 500

scale_with_steps: [anneal_steps]
search:
  penalty_weight: {base: 10, uniform: [-1, 5], name: ib_lambda}
  anneal_steps: {base: 10, uniform: [0, 4], floor: true, name: ib_penalty_anneal_iters}
