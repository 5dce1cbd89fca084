# Tuberculosis on chest X-rays, from Shenzhen to Montgomery County, adapted with DSAN.
#
#   medda train --recipe tuberculosis_dsan.yaml --data tuberculosis
#
# The folder holds ChinaSet_AllFiles and MontgomerySet; `medda download tuberculosis` says where
# to ask for them.

data:
  dataset: tuberculosis
  domains:
    shenzhen:
      where: {site: shenzhen}
    montgomery:
      where: {site: montgomery}
  source: shenzhen
  target: montgomery

preprocessing:
  modality: chest_xray

model:
  backbone: resnet18.tv_in1k
  image_size: 128

method:
  name: dsan
