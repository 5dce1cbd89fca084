# Office-31, amazon → webcam, with SSRT at a size that a CPU can run.
#
#   medda train --recipe office31_ssrt.yaml --data office31

data:
  dataset: office
  source:
    where: {site: amazon}
  target:
    where: {site: webcam}

model:
  backbone: vit_tiny_patch16_224.augreg_in21k_ft_in1k
  image_size: 112

method:
  name: ssrt

train:
  steps: 600

report:
  primary_endpoint: accuracy
