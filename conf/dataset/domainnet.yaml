# The cleaned version, as DomainBed's download script prepares it.
_target_: dgbench.datasets.folder.list_folder
name: domainnet
path: null  # the folder that holds the domains, if it is not under data_dir

benchmark:
  folders: [domain_net, domainnet]
  domains: {clipart: 48129, infograph: 51605, painting: 72266, quickdraw: 172500, real: 172947, sketch: 69128}
  classes: 345
