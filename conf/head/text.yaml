# Starts as CLIP's zero-shot classifier.
_target_: dgbench.heads.TextHead
prompt: a photo of a {}.
