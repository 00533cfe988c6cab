defaults:
  - timm
  - _self_

model: resnet50.tv_in1k
stages: [maxpool, layer1, layer2, layer3, layer4]
