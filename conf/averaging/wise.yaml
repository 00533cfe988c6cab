_target_: dgbench.averaging.wise.WiSE
alpha: 0.5  # the share of the fine-tuned weights
