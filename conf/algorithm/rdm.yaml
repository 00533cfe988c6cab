# @package _global_
algorithm:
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

# DomainBed's exceptions for this method.
when:
  algorithm=rdm protocol=domainbed: &rdm
    algorithm.recipe.batch_size: 88
    search:
      batch_size: {uniform: [70, 100], floor: true}
  algorithm=rdm protocol=domainbed_2024: *rdm
  algorithm=rdm dataset=pacs:
    search:
      algorithm.penalty_weight: &from_1 {uniform: [1, 10], name: rdm_lambda}
  algorithm=rdm dataset=officehome:
    algorithm.variance_weight: 0.0
    search: {algorithm.variance_weight: null}
  algorithm=rdm dataset=terraincognita:
    algorithm.variance_weight: 0.0
    search: {algorithm.variance_weight: null, algorithm.penalty_weight: *from_1}
  algorithm=rdm dataset=domainnet:
    algorithm: {penalty_weight: 0.5, variance_weight: 0.0, anneal_steps: 2400}
    search:
      algorithm.variance_weight: null
      algorithm.penalty_weight: {uniform: [0.1, 1], name: rdm_lambda}
      algorithm.anneal_steps: {uniform: [1500, 3000], floor: true, name: rdm_penalty_anneal_iters}
  algorithm=rdm dataset=terraincognita protocol=domainbed: &smaller
    algorithm.recipe.batch_size: 40
    search:
      batch_size: {uniform: [30, 60], floor: true}
  algorithm=rdm dataset=terraincognita protocol=domainbed_2024: *smaller
  algorithm=rdm dataset=domainnet protocol=domainbed: *smaller
  algorithm=rdm dataset=domainnet protocol=domainbed_2024: *smaller
