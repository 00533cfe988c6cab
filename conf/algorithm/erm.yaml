_target_: dgbench.algorithms.erm.ERM
