_target_: dgbench.averaging.sma.SMA
start: 100

scale_with_steps: [start]
