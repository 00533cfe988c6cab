_target_: dgbench.backbones.small.mlp
hidden: [64, 64]
