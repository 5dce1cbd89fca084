# Office-31, amazon → webcam, with SSRT on the survey's ViT-S/16, in few enough steps for a CPU.
#
#   medda train --recipe office31_ssrt.yaml --data office31

data:
  dataset: office
  source:
    where: {site: amazon}
  target:
    where: {site: webcam}

model:
  backbone: vit_small_patch16_224.augreg_in21k_ft_in1k
  image_size: 224

method:
  name: ssrt

train:
  steps: 1000
  checkups: 1

report:
  primary_endpoint: accuracy
