# @package _global_
algorithm:
  _target_: dgbench.algorithms.arm.ARM
  support: 8  # the images that share a context
  width: 64   # of the context network

# DomainBed's exceptions for this method.
when:
  algorithm=arm protocol=domainbed: &arm
    algorithm.recipe.batch_size: 8
    search: {batch_size: null}
  algorithm=arm protocol=domainbed_2024: *arm
