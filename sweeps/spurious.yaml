# Colour predicts the label in the sources and misleads in the target. Source validation rewards using the
# colour, so only the oracle rule can show what the penalties do.
defaults:
  - demo
  - _self_

target: flipped
selection: oracle
steps: 500
batch_size: 4000
lr: 1.0e-3

when:
  # 1,500 of 5,001 steps is 150 of 500.
  algorithm=irm: {algorithm.penalty_weight: 1.0e4, algorithm.anneal_steps: 1500}
  algorithm=vrex: {algorithm.penalty_weight: 1.0e4, algorithm.anneal_steps: 1500}

hydra:
  sweeper:
    params:
      dataset: colored_digits
      algorithm: erm,groupdro,irm,vrex
