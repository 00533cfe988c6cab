_target_: dgbench.algorithms.rsc.RSC
feature_share: 0.3333333333333333
image_share: 0.3333333333333333

search:
  feature_share: {uniform: [0, 0.5], name: rsc_f_drop_factor}
  image_share: {uniform: [0, 0.5], name: rsc_b_drop_factor}
