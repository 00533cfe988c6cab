_target_: dgbench.adaptation.online.BatchStatistics
setting: test-time
batch_size: 64
