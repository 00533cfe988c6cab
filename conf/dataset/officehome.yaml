_target_: dgbench.datasets.folder.list_folder
name: officehome
path: null  # the folder that holds the domains, if it is not under data_dir

benchmark:
  folders: [office_home, OfficeHomeDataset_10072016, office_home_dg, office-home, officehome, OfficeHome]
  domains: {Art: 2427, Clipart: 4365, Product: 4439, Real World: 4357}
  classes: 65

download:
  terms: Office-Home is by Venkateswara, Eusebio, Chakraborty and Panchanathan (CVPR 2017). It is for non-commercial research only.
  sources:
    - url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1uY0pj7oFsjMxRwaD3Sxy0jgel0fsYXLC
    - hub: flwrlabs/office-home
    - url: https://drive.usercontent.google.com/download?export=download&confirm=t&id=1gkbf_KaxoBws-GWT3XIPZ7BnkqbAxIFa
