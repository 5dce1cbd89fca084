# Pneumonia on chest X-rays (Kermany), where the test set passes through a darker, noisier
# simulated scanner. The result is a stress test of adaptation, not external testing.
#
#   medda train --recipe pneumonia_scanner_shift.yaml --data chest_xray
#
# The noise is drawn for each pixel as stored, so the larger the files, the milder the shift.

data:
  dataset: kermany
  source:
    where: {split: train}
  target:
    where: {split: test}
    scanner:
      - {name: gamma, gamma: 1.5}
      - {name: gaussian_noise, sigma: 0.06}

preprocessing:
  modality: chest_xray

model:
  backbone: resnet18.tv_in1k
  image_size: 128

method:
  name: dsan
