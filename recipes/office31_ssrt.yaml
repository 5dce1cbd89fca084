# Office-31, amazon → webcam, with SSRT. The backbone, schedule and settings are the survey's.
# It takes nearly five processor hours, and goes on with --resume if it is stopped.
#
#   medda train --recipe office31_ssrt.yaml --data office31

data:
  dataset: office
  source:
    where: {site: amazon}
  target:
    where: {site: webcam}
  validation_fraction: 0.1
  test_fraction: 0.05

model:
  backbone: vit_small_patch16_224.augreg_in21k_ft_in1k
  image_size: 224

method:
  name: ssrt
  published: true

train:
  steps: 10000
  batch_size: 4
  balance_classes: false

report:
  primary_endpoint: accuracy
