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
