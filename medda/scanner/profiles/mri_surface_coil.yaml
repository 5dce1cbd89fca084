description: A surface coil whose sensitivity varies strongly
steps:
  - {name: bias_field, severity: 3}
  - {name: rician_noise, severity: 1}
