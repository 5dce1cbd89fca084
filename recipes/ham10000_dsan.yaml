# Seven skin lesion classes (HAM10000), from Vienna to Queensland, adapted with DSAN.
#
#   medda train --recipe ham10000_dsan.yaml --data ham10000   after `medda download ham10000`
#
# For the other direction, add --set data.source=rosendahl --set data.target=vidir_modern.

data:
  dataset: ham10000
  domains:
    vidir_modern:
      where: {site: vidir_modern}
    rosendahl:
      where: {site: rosendahl}
  source: vidir_modern
  target: rosendahl

preprocessing:
  modality: dermoscopy

model:
  backbone: resnet18.tv_in1k
  image_size: 128

method:
  name: dsan
