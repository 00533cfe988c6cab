_target_: dgbench.launchers.pool.Pool
n_jobs: -1  # processes; -1 for one per core
