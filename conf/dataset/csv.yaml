# Columns path, domain, label and optionally group. Relative paths start from the file's folder.
_target_: dgbench.datasets.manifest.list_manifest
path: ???
