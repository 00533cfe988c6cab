_target_: dgbench.algorithms.rdm.RDM
penalty_weight: 5.0
variance_weight: 0.004
anneal_steps: 1500
late_lr: 1.5e-5  # from then on; null keeps the run's rate

scale_with_steps: [anneal_steps]
search:
  penalty_weight: {uniform: [0.1, 10], name: rdm_lambda}
  variance_weight: {uniform: [0.001, 0.007]}
  anneal_steps: {uniform: [800, 2700], floor: true, name: rdm_penalty_anneal_iters}
  late_lr: {uniform: [8.0e-6, 2.0e-5], name: rdm_lr}
