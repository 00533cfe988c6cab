_target_: dgbench.algorithms.ib_irm.IBIRM
penalty_weight: 100.0
anneal_steps: 500
ib_weight: 100.0
ib_anneal_steps: 500

scale_with_steps: [anneal_steps, ib_anneal_steps]
search:
  penalty_weight: {base: 10, uniform: [-1, 5], name: irm_lambda}
  anneal_steps: {base: 10, uniform: [0, 4], floor: true, name: irm_penalty_anneal_iters}
  ib_weight: {base: 10, uniform: [-1, 5], name: ib_lambda}
  ib_anneal_steps: {base: 10, uniform: [0, 4], floor: true, name: ib_penalty_anneal_iters}
