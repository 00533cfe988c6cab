defaults:
  - _self_
  - override /protocol@_global_.protocol: mnist
  - override /backbone@_global_.backbone: mnist_cnn
  - override /augment@_global_.augment: none

_target_: dgbench.datasets.mnist.colored
name: colored_mnist
path: null  # the folder that holds MNIST's files, if it is not under data_dir
digest: "c2069063c1105f2bf962"  # of their pixels and labels
image_size: 28
color_noise: {agree90: 0.1, agree80: 0.2, flipped: 0.9}
label_noise: 0.25
as_in_irm: false

benchmark:
  folders: [MNIST/raw, mnist, MNIST]
  files: [train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte, t10k-labels-idx1-ubyte]
  domains: {agree90: 23334, agree80: 23333, flipped: 23333}
  classes: [high, low]

download:
  terms: MNIST is by LeCun, Cortes and Burges.
  sources:
    - files_at: https://ossci-datasets.s3.amazonaws.com/mnist
