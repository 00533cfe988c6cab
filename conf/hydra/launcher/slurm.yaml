defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 32
timeout_min: 240
max_num_timeout: 1000  # a task that reaches its time limit is requeued, and continues from its checkpoints
