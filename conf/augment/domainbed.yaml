ordinary:
  crop: [0.7, 1.0]
  flip: 0.5
  jitter: [0.3, 0.3, 0.3, 0.3]  # brightness, contrast, saturation, hue
  grayscale: 0.1
strong:
  crop: ${..ordinary.crop}
  flip: ${..ordinary.flip}
  jitter: [0.4, 0.4, 0.4, 0.1]
  grayscale: 0.2
  blur: 0.5
