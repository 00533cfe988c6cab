# @package _global_
# The protocol behind DomainBed's published tables. The other protocols start from it.
protocol:
  selection: source
  steps: 5001      # the default eval_every is for this many, and scales with a run's own

steps: ${protocol.steps}
eval_every: 300
batch_size: 32     # per domain
lr: 5.0e-5
weight_decay: 0.0
dropout: 0.0
optimizer: adam    # or sgd
momentum: 0.9      # sgd only
nesterov: false    # sgd only
schedule: constant # or cosine
freeze_bn: true
class_balanced: false
split: random      # or official
whole_target: false
epochs: null       # instead of steps
pooled_batch_size: null  # over all sources, instead of batch_size
frozen: false      # train only a small network, on cached features
frozen_hidden: [256]

search:
  lr: {base: 10, uniform: [-5, -3.5]}
  batch_size: {base: 2, uniform: [3, 5.5], floor: true}
  weight_decay: {base: 10, uniform: [-6, -2]}
  dropout: {choice: [0.0, 0.1, 0.5], name: resnet_dropout}

when: {}           # other defaults for one algorithm or dataset
