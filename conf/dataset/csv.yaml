# A CSV or Excel file. Relative paths start from its folder.
_target_: dgbench.datasets.manifest.list_manifest
path: ???
columns: {}  # the headers of path, domain, label and optionally group and split, where they have other names
