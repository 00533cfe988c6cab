_target_: dgbench.algorithms.fish.Fish
meta_lr: 0.5

search:
  meta_lr: {choice: [0.05, 0.1, 0.5]}
