_target_: dgbench.algorithms.mtl.MTL
ema: 0.99

search:
  ema: {choice: [0.5, 0.9, 0.99, 1.0], name: mtl_ema}
