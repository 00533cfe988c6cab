_target_: dgbench.heads.OneLogit
