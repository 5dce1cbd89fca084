# Office-31, amazon → webcam, on frozen DINOv2-B features. Of all methods, DCAN does best on
# amazon's own images under a simulated camera. The features take a quarter of an hour of one core.
#
#   medda train --recipe office31_dinov2.yaml --data office31

data:
  dataset: office
  source:
    where: {site: amazon}
  target:
    where: {site: webcam}

model:
  backbone: vit_base_patch14_dinov2.lvd142m
  image_size: 224
  freeze: all

method:
  name: dcan

report:
  primary_endpoint: accuracy
