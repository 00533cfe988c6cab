_target_: dgbench.algorithms.mixup.Mixup
alpha: 0.2

search:
  alpha: {base: 10, uniform: [-1, 1], name: mixup_alpha}
