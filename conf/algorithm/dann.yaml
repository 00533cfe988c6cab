_target_: dgbench.algorithms.dann.DANN
weight: 1.0
width: 256  # of the discriminator
depth: 2    # its hidden layers

search:
  weight: {base: 10, uniform: [-2, 2], name: lambda}
  width: {base: 2, uniform: [6, 10], floor: true, name: mlp_width}
  depth: {choice: [2, 3, 4], name: mlp_depth}
