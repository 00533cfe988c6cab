_target_: dgbench.algorithms.cad.CAD
penalty_weight: 0.1
temperature: 0.1

search:
  penalty_weight: {choice: [1.0e-4, 1.0e-3, 0.01, 0.1, 1.0, 10.0, 100.0], name: lmbda}
  temperature: {choice: [0.05, 0.1]}
