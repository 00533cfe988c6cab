# The full DomainBed study. selection=leave-one-out adds the pairs of targets.
defaults:
  - defaults
  - _self_

hydra:
  sweeper:
    params:
      draw: range(20)
