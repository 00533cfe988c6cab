_target_: dgbench.backbones.small.mnist_cnn
stages: [block1, block2, block3, block4]
mean: [0, 0, 0]
std: [1, 1, 1]
