_target_: dgbench.launchers.pool.Pool
n_jobs: -1  # the same as workers=N; -1 leaves it to that key
