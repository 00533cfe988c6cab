_target_: dgbench.algorithms.arm.ARM
support: 8  # the images that share a context
width: 64   # of the context network
