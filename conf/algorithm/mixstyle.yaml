_target_: dgbench.algorithms.mixstyle.MixStyle
probability: 0.5
alpha: 0.1
stages: 3

search:
  probability: {uniform: [0.1, 0.9]}
  alpha: {base: 10, uniform: [-1.5, 0]}
