_target_: dgbench.averaging.swad.SWAD
interval: 100  # steps between two readings of the source validation loss
patience: 3
overfit_patience: 6
tolerance: 0.3

scale_with_steps: [interval]
search:
  tolerance: {uniform: [0.1, 0.5]}
