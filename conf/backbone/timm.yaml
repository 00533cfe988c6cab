_target_: dgbench.backbones.timm_models.timm_model
model: ???
pretrained: true
weights: null  # a local file, instead of the published weights
stages: null   # the modules that MixStyle and MIRO act on; null takes timm's list
prefix: null   # what the names of this network's weights begin with in that file, such as encoder_q.
default_lr: null  # of Adam; null takes 5e-6 for a pretrained vit_*, and otherwise the protocol's
