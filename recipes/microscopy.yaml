# Bright-field images of stained cells or tissue, from two sites of your own.
#
#   medda train --recipe microscopy.yaml --source site_a --target site_b

preprocessing:
  modality: microscopy
