# As the IRM paper makes it.
defaults:
  - _self_
  - override /protocol@_global_.protocol: irm_paper
  - override /backbone@_global_.backbone: irm_mlp
  - override /augment@_global_.augment: none

_target_: dgbench.datasets.mnist.colored
name: colored_mnist_irm
path: null  # the folder that holds MNIST's files, if it is not under data_dir
digest: "c2069063c1105f2bf962"  # of their pixels and labels
image_size: 14
color_noise: {agree90: 0.1, agree80: 0.2, flipped: 0.9}
label_noise: 0.25
as_in_irm: true

benchmark:
  folders: [MNIST/raw, mnist, MNIST]
  files: [train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte, t10k-labels-idx1-ubyte]
  domains: {agree90: 30000, agree80: 30000, flipped: 10000}
  classes: [high, low]

download:
  terms: MNIST is by LeCun, Cortes and Burges.
  sources:
    - files_at: https://ossci-datasets.s3.amazonaws.com/mnist
