defaults:
  - clip_b16
  - _self_

model: ViT-B-32-quickgelu
