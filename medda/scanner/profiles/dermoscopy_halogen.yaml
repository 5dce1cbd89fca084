description: An older dermatoscope, with a warm lamp and dark corners, on unshaved skin
steps:
  - {name: hair, severity: 2}
  - {name: illuminant, severity: 3}
  - {name: vignette, severity: 3}
