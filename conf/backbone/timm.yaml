_target_: dgbench.backbones.timm_models.timm_model
model: ???
pretrained: true
weights: null  # a local file, instead of the published weights
stages: null   # the modules that MixStyle and MIRO act on; null takes timm's list
