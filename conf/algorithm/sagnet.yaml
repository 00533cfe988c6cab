_target_: dgbench.algorithms.sagnet.SagNet
weight: 0.1

search:
  weight: {base: 10, uniform: [-2, 1], name: sag_w_adv}
