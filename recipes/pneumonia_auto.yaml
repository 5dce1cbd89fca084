# Pneumonia on chest X-rays (Kermany), train → test; medda decides whether and how to adapt.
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

model:
  backbone: resnet18.tv_in1k
  image_size: 128

method:
  name: auto
