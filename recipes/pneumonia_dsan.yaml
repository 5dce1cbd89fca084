# Pneumonia on paediatric chest X-rays (Kermany), train → test, adapted with DSAN.
#
#   medda train --recipe pneumonia_dsan.yaml                     a SYNTHETIC phantom
#   medda train --recipe pneumonia_dsan.yaml --data chest_xray   after `medda download kermany`
#   medda train --recipe pneumonia_dsan.yaml --source A --target B

data:
  dataset: kermany
  source:
    where: {split: train}
  target:
    where: {split: test}

preprocessing:
  modality: chest_xray

method:
  name: dsan
