description: A flat panel with a stationary grid and aggressive post-processing
steps:
  - {name: grid_lines, severity: 1}
  - {name: low_dose, severity: 1}
  - {name: edge_enhancement, severity: 2}
  - {name: tone_curve, severity: 2}
