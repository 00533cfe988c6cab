_target_: dgbench.datasets.folder.list_folder
name: office_caltech
path: null  # the folder that holds the domains, if it is not under data_dir

benchmark:
  folders: [office_caltech, office_caltech_10, Office_Caltech_DA_Dataset]
  domains: {Caltech: 1123, amazon: 958, dslr: 157, webcam: 295}
  classes: 10

download:
  terms: Office-Caltech-10 is by Gong, Shi, Sha and Grauman (CVPR 2012), from Office-31 and Caltech-256.
  sources:
    - url: https://github.com/ChristophRaab/Office_Caltech_DA_Dataset/archive/91ad5c3f5b7b205083692e2aa62630692596cb1a.zip
