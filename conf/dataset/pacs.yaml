_target_: dgbench.datasets.folder.list_folder
name: pacs
path: null  # the folder that holds the domains, if it is not under data_dir

benchmark:
  folders: [PACS, pacs/images, pacs]  # under data_dir; a download goes to the first
  domains: {art_painting: 2048, cartoon: 2344, photo: 1670, sketch: 3929}
  classes: [dog, elephant, giraffe, guitar, horse, house, person]

download:
  terms: PACS is by Li, Yang, Song and Hospedales (ICCV 2017). It states no licence; the images belong to their owners.
  digest: "3d80a7acd9a08555a246"
  sources:
    - url: https://github.com/MachineLearning2020/Homework3-PACS/archive/d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip
    - url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd
    - hub: flwrlabs/pacs
  lists: https://raw.githubusercontent.com/DeLightCMU/RSC/bf6d280c5d74910f009ea8963c59167252659666/Domain_Generalization/data/correct_txt_lists
