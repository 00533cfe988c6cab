defaults:
  - timm
  - _self_

model: densenet121
pretrained: false
