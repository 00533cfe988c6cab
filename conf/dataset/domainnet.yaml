# As DomainBed's download script prepares it, without 9,431 duplicates.
_target_: dgbench.datasets.folder.list_folder
name: domainnet
path: null  # the folder that holds the domains, if it is not under data_dir

benchmark:
  folders: [domain_net, domainnet]
  domains: {clipart: 48129, infograph: 51605, painting: 72266, quickdraw: 172500, real: 172947, sketch: 69128}
  classes: 345
  versions:  # as downloaded, and in Dassl
    domainnet_596006: {clipart: 48833, infograph: 53201, painting: 75759, quickdraw: 172500, real: 175327, sketch: 70386}
