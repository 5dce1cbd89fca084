# Colour photographs of the fundus, from two sites of your own.
#
#   medda train --recipe fundus.yaml --source site_a --target site_b

preprocessing:
  modality: fundus
