_target_: dgbench.algorithms.groupdro.GroupDRO
eta: 0.01

search:
  eta: {base: 10, uniform: [-3, -1], name: groupdro_eta}
