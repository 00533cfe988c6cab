_target_: dgbench.datasets.folder.list_folder
name: office31
path: null  # the folder that holds the domains, if it is not under data_dir

benchmark:
  folders: [office31, Office31, office-31, office]
  domains: {amazon: 2817, dslr: 498, webcam: 795}
  classes: 31
