description: A phone attachment, with a cold LED, soft focus and strong compression
steps:
  - {name: illuminant, kelvin: 8000}
  - {name: defocus, severity: 1}
  - {name: vignette, severity: 1}
  - {name: gaussian_noise, sigma: 0.02}
  - {name: jpeg, severity: 2}
