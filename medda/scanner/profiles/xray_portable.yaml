description: A bedside unit with no grid, a low dose, loose shutters and burnt-in notes
steps:
  - {name: scatter, severity: 2}
  - {name: blur, severity: 1}
  - {name: low_dose, severity: 2}
  - {name: collimation, severity: 1}
  - {name: markers, severity: 2}
