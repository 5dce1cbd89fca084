# Pneumonia on chest X-rays (Kermany), train → test; with the default model and method.
#
#   medda train --recipe pneumonia_auto.yaml --data chest_xray

data:
  dataset: kermany
  source:
    where: {split: train}
  target:
    where: {split: test}

preprocessing:
  modality: chest_xray

method:
  name: auto
