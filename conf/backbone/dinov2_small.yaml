defaults:
  - timm
  - _self_

model: vit_small_patch14_dinov2.lvd142m
stages: [patch_embed, blocks.2, blocks.5, blocks.8, blocks.11]
