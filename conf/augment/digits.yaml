# No flips: a mirrored digit is not that digit.
ordinary:
  crop: [0.8, 1.0]
strong:
  crop: ${..ordinary.crop}
  jitter: [0.4, 0.4, 0.0, 0.0]
  blur: 0.5
  blur_kernel: 3
  blur_sigma: [0.1, 1.0]
