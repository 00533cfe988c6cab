# Later entries may choose earlier ones: a dataset brings its protocol, and a protocol its backbone.
defaults:
  - dgbench_keys     # every other key at its default, from dgbench/keys.py
  - _self_
  - augment: domainbed
  - backbone: resnet50
  - head: linear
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
validation: null   # domains that choose the step, and never train
test: null         # domains that are scored, and take no part in any fold or choice
seed: 0            # auto adds seeds until each method's comparison with ERM is decided
draw: 0            # 0 for the default hyperparameters, otherwise a random draw

search: {}         # the ranges that draws come from
when: {}           # other defaults for one algorithm, dataset or protocol

hydra:
  output_subdir: null
  sweep:
    subdir: .
  job:
    name: dgbench
    chdir: false
