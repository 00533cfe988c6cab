# @package _global_
defaults:
  - _self_
  - override /protocol: wilds

target: none
validation: validation_cameras
test: test_cameras
metric: wilds_f1

dataset:
  _target_: dgbench.datasets.wilds.iwildcam
  name: iwildcam
  path: null  # the folder that holds metadata.csv, if it is not under data_dir
  image_size: 448
  benchmark:
    folders: [iwildcam_v2.0]
    files: [metadata.csv]
    domains: {}
    versions: {iwildcam: 203029}
    classes: 182
  download:
    terms: iWildCam is by Beery, Cole and Gjoka (2020), in the form of WILDS (Koh et al., ICML 2021).
    sources:
      - url: https://worksheets.codalab.org/rest/bundles/0x6313da2b204647e79a14b468131fcd64/contents/blob/
