description: Film that was digitised coarsely and saved as JPEG
steps:
  - {name: tone_curve, severity: 1}
  - {name: gamma, gamma: 1.4}
  - {name: resolution, severity: 1}
  - {name: gaussian_noise, sigma: 0.02}
  - {name: jpeg, severity: 2}
