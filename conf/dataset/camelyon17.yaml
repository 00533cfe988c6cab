# @package _global_
defaults:
  - _self_
  - override /protocol: wilds
  - override /backbone: densenet121_scratch

target: none
validation: center1
test: center2

dataset:
  _target_: dgbench.datasets.wilds.camelyon17
  name: camelyon17
  path: null  # the folder that holds metadata.csv, if it is not under data_dir
  image_size: 96
  benchmark:
    folders: [camelyon17_v1.0]
    files: [metadata.csv]
    domains: {}
    versions: {camelyon17: 455954}
    classes: [normal, tumor]
  download:
    terms: Camelyon17 is by Bandi et al. (2018), in the form of WILDS (Koh et al., ICML 2021).
    sources:
      - url: https://worksheets.codalab.org/rest/bundles/0xe45e15f39fb54e9d9e919556af67aabe/contents/blob/
