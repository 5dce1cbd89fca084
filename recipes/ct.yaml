# CT slices or volumes, in the window that their files state, from two sites of your own.
#
#   medda train --recipe ct.yaml --source site_a --target site_b

preprocessing:
  modality: ct
