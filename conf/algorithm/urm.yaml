_target_: dgbench.algorithms.urm.URM
weight: 0.1
depth: 1       # the discriminator's hidden layers after the first
output: tanh   # or relu, on the features
lr_d: 5.0e-5

search:
  weight: {uniform: [0, 0.2], name: urm_adv_lambda}
  depth: {choice: [1, 2, 3], name: urm_discriminator_hidden_layers}
  output: {choice: [tanh, relu], name: urm_generator_output}
  lr_d: {base: 10, uniform: [-6, -4.5], name: urm_discriminator_lr}
