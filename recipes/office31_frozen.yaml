# Office-31, amazon → webcam, on frozen DINOv2 features: a quick check of any method.
#
#   medda compare --recipe office31_frozen.yaml --data office31 --methods dsan,bnm --seeds 3 --out cmp

data:
  dataset: office
  source:
    where: {site: amazon}
  target:
    where: {site: webcam}

model:
  backbone: vit_small_patch14_dinov2.lvd142m
  image_size: 168
  freeze: all

method:
  name: dsan
