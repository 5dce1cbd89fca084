# Four classes of brain MRI slice, Training → Testing, adapted with DSAN.
#
#   medda train --recipe brain_tumor_dsan.yaml --data brain_tumor   the folder that holds both
#
# About two thirds of the Testing images have a copy in Training. Those copies are taken out of
# the source, so expect lower figures than the published ones.

data:
  dataset: brain_tumor
  source:
    where: {split: train}
  target:
    where: {split: test}

preprocessing:
  modality: mri

model:
  backbone: resnet18.tv_in1k
  image_size: 128

method:
  name: dsan
