_target_: dgbench.algorithms.adrmx.ADRMX
contrast_weight: 1.0
domain_weight: 1.0
remix_weight: 1.0
weight: 0.75  # of the discriminator's loss
width: 256    # of the discriminator
depth: 8      # its hidden layers
d_steps: 2    # its steps for each of the network's

search:
  depth: {choice: [7, 8, 9], name: mlp_depth}
