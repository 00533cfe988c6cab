defaults:
  - timm
  - _self_

model: resnet50.ram_in1k
stages: [maxpool, layer1, layer2, layer3, layer4]
