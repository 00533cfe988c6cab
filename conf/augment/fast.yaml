defaults:
  - domainbed
  - _self_

ordinary:
  random_conv: 0.5
strong:
  random_conv: ${..ordinary.random_conv}
