description: A low-field magnet, with a small matrix and little signal
steps:
  - {name: bias_field, severity: 1}
  - {name: gibbs, severity: 2}
  - {name: rician_noise, severity: 3}
