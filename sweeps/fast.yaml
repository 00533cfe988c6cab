# ERM on PACS under the short protocol.
defaults:
  - pacs
  - _self_

hydra:
  sweeper:
    params:
      protocol: fast
      algorithm: erm
      seed: 0
