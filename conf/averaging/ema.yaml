_target_: dgbench.averaging.ema.EMA
decay: 0.99
