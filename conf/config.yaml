# Later entries may choose earlier ones: a dataset brings its protocol, and a protocol its backbone.
defaults:
  - _self_
  - augment: domainbed
  - backbone: resnet50
  - protocol: domainbed
  - dataset: rotated_digits
  - averaging: none
  - algorithm: erm
  - adapt: null
  - attack: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

target: all        # a domain; all for each in turn; [a,b] for several at once; none to train on every domain
sources: null      # the domains to train on; each for one at a time; null for all but the target
seed: 0
draw: 0            # 0 for the default hyperparameters, otherwise a random draw
selection: null    # the rule of the printed table; leave-one-out adds the runs that it needs
precision: auto    # auto, bf16 or fp32

# These change where and how a run happens, not which run it is.
device: auto       # auto, cpu, cuda or cuda:N
threads: null
compile: false     # true for torch.compile, cuda_graphs for CUDA graphs as well
data_on_device: false
results_dir: results/runs
data_dir: null     # else $DGBENCH_DATA_DIR, else the user's data folder
cache_dir: null    # else $DGBENCH_CACHE_DIR, else the user's cache folder
download: false    # fetch a benchmark that is missing
keep_weights: auto # auto keeps them in studies of up to 12 runs
checkpoint_seconds: 120
max_jobs: null     # the most tasks in a SLURM array; null asks the cluster

dataset:
  name: null
  image_size: 224
  rename: {}
  rename_domains: {}
  skip_damaged: false
  every: 1         # use every n-th image of each class
  lists: null      # the folder of an official split's lists

hydra:
  output_subdir: null
  job:
    chdir: false
