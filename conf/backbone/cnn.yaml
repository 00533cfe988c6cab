_target_: dgbench.backbones.small.cnn
channels: [16, 32, 64]
stages: [block1, block2, block3]
