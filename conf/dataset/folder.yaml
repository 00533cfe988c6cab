# DIR/<domain>/<class>/<image>
_target_: dgbench.data.folder.list_folder
path: ???
