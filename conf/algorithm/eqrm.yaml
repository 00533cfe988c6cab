_target_: dgbench.algorithms.eqrm.EQRM
quantile: 0.75
anneal_steps: 2500
late_lr: 1.0e-6  # from then on; null keeps the run's rate

scale_with_steps: [anneal_steps]
search:
  quantile: {uniform: [0.5, 0.99], name: eqrm_quantile}
  anneal_steps: {base: 10, uniform: [2.5, 3.5], floor: true, name: eqrm_burnin_iters}
  late_lr: {base: 10, uniform: [-7, -5], name: eqrm_lr}
