# As DomainBed's download script prepares it.
_target_: dgbench.datasets.folder.list_folder
name: terraincognita
path: null  # the folder that holds the domains, if it is not under data_dir

benchmark:
  folders: [terra_incognita]
  domains: {location_100: 4741, location_38: 9736, location_43: 3970, location_46: 5883}
  classes: [bird, bobcat, cat, coyote, dog, empty, opossum, rabbit, raccoon, squirrel]
  versions:
    terraincognita: 24330  # the counts above are unconfirmed, so only their sum is checked
    terraincognita_24788: {location_100: 4879, location_38: 9767, location_43: 4020, location_46: 6122}  # the papers' copy
