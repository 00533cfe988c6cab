defaults:
  - _self_
  - override /protocol@_global_.protocol: mnist
  - override /backbone@_global_.backbone: mnist_cnn
  - override /augment@_global_.augment: none

_target_: dgbench.datasets.mnist.rotated
name: rotated_mnist
path: null  # the folder that holds MNIST's files, if it is not under data_dir
digest: "c2069063c1105f2bf962"  # of their pixels and labels
image_size: 28
angles: [0, 15, 30, 45, 60, 75]

benchmark:
  folders: [MNIST/raw, mnist, MNIST]
  files: [train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte, t10k-labels-idx1-ubyte]
  domains: {rot0: 11667, rot15: 11667, rot30: 11667, rot45: 11667, rot60: 11666, rot75: 11666}
  classes: 10

download:
  terms: MNIST is by LeCun, Cortes and Burges.
  sources:
    - files_at: https://ossci-datasets.s3.amazonaws.com/mnist
