# A PACS table in minutes on a CPU, from frozen features.
defaults:
  - pacs
  - _self_

hydra:
  sweeper:
    params:
      protocol: frozen
      backbone: resnet18
