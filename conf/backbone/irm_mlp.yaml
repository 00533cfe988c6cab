_target_: dgbench.backbones.small.irm_mlp
width: 256
mean: [0, 0, 0]
std: [1, 1, 1]
