# @package _global_
# The protocol behind DomainBed's published tables. Its values are the defaults in dgbench/keys.py.
# The other protocols start from it.
steps: ${protocol.steps}

search:
  lr: {base: 10, uniform: [-5, -3.5]}
  batch_size: {base: 2, uniform: [3, 5.5], floor: true}
  weight_decay: {base: 10, uniform: [-6, -2]}
  dropout: {choice: [0.0, 0.1, 0.5], name: resnet_dropout}

when:
  dataset=domainnet protocol=domainbed: &domainnet
    eval_every: 1000
    search:
      batch_size: {base: 2, uniform: [3, 5], floor: true}
  dataset=domainnet protocol=domainbed_2024: *domainnet
  # What DomainBed sets for one method.
  algorithm=arm protocol=domainbed: &arm
    algorithm.recipe.batch_size: 8
    search: {batch_size: null}
  algorithm=adrmx protocol=domainbed: &adrmx
    algorithm.recipe.lr: 3.0e-5
    search:
      lr: {choice: [2.0e-5, 3.0e-5, 4.0e-5, 5.0e-5]}
  algorithm=rdm protocol=domainbed: &rdm
    algorithm.recipe.batch_size: 88
    search:
      batch_size: {uniform: [70, 100], floor: true}
  algorithm=arm protocol=domainbed_2024: *arm
  algorithm=adrmx protocol=domainbed_2024: *adrmx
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
