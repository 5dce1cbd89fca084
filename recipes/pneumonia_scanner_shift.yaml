# Pneumonia on chest X-rays (Kermany), with the test set under a darker, noisier scanner.
# The scanner is simulated, so the result is a stress test of adaptation, not external testing.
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
