_target_: dgbench.attacks.Attack
epsilon: 2.0  # in pixel levels of 255
steps: 1
step_size: 1.0  # as a share of epsilon
random_start: false
