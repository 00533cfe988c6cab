_target_: dgbench.averaging.beta.BetaAverage
shape: 0.5  # both parameters of the Beta density
