_target_: dgbench.algorithms.fishr.Fishr
penalty_weight: 1000.0
anneal_steps: 1500
ema: 0.95

scale_with_steps: [anneal_steps]
search:
  penalty_weight: {base: 10, uniform: [1, 4], name: lambda}
  anneal_steps: {uniform: [0, 5000], floor: true, name: penalty_anneal_iters}
  ema: {uniform: [0.9, 0.99]}
