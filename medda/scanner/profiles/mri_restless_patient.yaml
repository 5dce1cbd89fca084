description: A long sequence on a patient who cannot keep still
steps:
  - {name: motion, severity: 3}
  - {name: ghosting, severity: 3}
  - {name: rician_noise, severity: 1}
