# B-mode ultrasound images, from two sites of your own.
#
#   medda train --recipe ultrasound.yaml --source site_a --target site_b

preprocessing:
  modality: ultrasound
