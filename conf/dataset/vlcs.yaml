_target_: dgbench.datasets.folder.list_folder
name: vlcs
path: null  # the folder that holds the domains, if it is not under data_dir

# Dassl's names.
rename_domains: {CALTECH: Caltech101, SUN: SUN09, PASCAL: VOC2007}
rename: {"0": bird, "1": car, "2": chair, "3": dog, "4": person}

benchmark:
  folders: [VLCS, vlcs]
  domains: {Caltech101: 1415, LabelMe: 2656, SUN09: 3282, VOC2007: 3376}
  classes: [bird, car, chair, dog, person]

download:
  terms: VLCS is by Fang, Xu and Rockmore (ICCV 2013). It states no licence; the terms of its four source datasets apply.
  sources:
    - url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1skwblH1_okBwxWxmRsp9_qi15hyPpxg8
    - url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1r0WL5DDqKfSPp9E3tRENwHaXNs1olLZd
