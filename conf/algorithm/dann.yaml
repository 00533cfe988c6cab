_target_: dgbench.algorithms.dann.DANN
weight: 1.0
width: 256         # of the discriminator
depth: 2           # its hidden layers
dropout: 0.0       # after each of them
d_steps: 1         # its steps for each of the network's
grad_penalty: 0.0
beta1: 0.5         # of Adam, for both players
lr_d: ${lr}        # the discriminator's rate and decay
weight_decay_d: ${weight_decay}

search:
  weight: {base: 10, uniform: [-2, 2], name: lambda}
  width: {base: 2, uniform: [6, 10], floor: true, name: mlp_width}
  depth: {choice: [2, 3, 4], name: mlp_depth}
  dropout: {choice: [0.0, 0.1, 0.5], name: mlp_dropout}
  d_steps: {base: 2, uniform: [0, 3], floor: true, name: d_steps_per_g_step}
  grad_penalty: {base: 10, uniform: [-2, 1]}
  beta1: {choice: [0.0, 0.5]}
  lr_d: ${search.lr}
  weight_decay_d: ${search.weight_decay}
