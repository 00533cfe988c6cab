# @package _global_
algorithm:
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

# DomainBed's exceptions for this method.
when:
  algorithm=adrmx protocol=domainbed: &adrmx
    algorithm.recipe.lr: 3.0e-5
    search:
      lr: {choice: [2.0e-5, 3.0e-5, 4.0e-5, 5.0e-5]}
  algorithm=adrmx protocol=domainbed_2024: *adrmx
