_target_: dgbench.backbones.clip.image_tower
model: ViT-B-16-quickgelu  # open_clip's names
pretrained: openai
weights: null  # a local file with both towers, instead of the published weights
mean: [0.48145466, 0.4578275, 0.40821073]
std: [0.26862954, 0.26130258, 0.27577711]
resize: center_crop
stages: [patch_embed, blocks.2, blocks.5, blocks.8, blocks.11]
default_lr: 5.0e-6  # CLIPood's
