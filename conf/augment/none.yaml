# For data where colour or orientation carries meaning. Methods that need a strong view get a crop.
ordinary: {}
strong:
  crop: [0.7, 1.0]
