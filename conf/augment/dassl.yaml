ordinary:
  zoom: 1.125
  flip: 0.5
strong:
  zoom: ${..ordinary.zoom}
  flip: ${..ordinary.flip}
  jitter: [0.4, 0.4, 0.4, 0.1]
  grayscale: 0.2
  blur: 0.5
