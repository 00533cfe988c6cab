# submitit's parameters, under its own names. Add any other with a +, as in +hydra.launcher.nodelist=NAME.
_target_: dgbench.launchers.slurm.Slurm
name: ${hydra.job.name}
timeout_min: 60
max_num_timeout: 0
signal_delay_s: 120
array_parallelism: 256
nodes: 1
tasks_per_node: 1
stderr_to_stdout: false
submitit_folder: null  # else under results_dir/.launches
cpus_per_task: null
cpus_per_gpu: null
gpus_per_node: null
gpus_per_task: null
gres: null
mem_gb: null
mem_per_cpu: null
mem_per_gpu: null
partition: null
account: null
qos: null
constraint: null
exclude: null
comment: null
setup: null
additional_parameters: {}
