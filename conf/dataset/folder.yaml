# DIR/<domain>/<class>/<image>
_target_: dgbench.datasets.folder.list_folder
path: ???
