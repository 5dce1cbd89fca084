# Pneumonia from children (Kermany) to adults (NIH): a shift that adaptation cannot fix.
#
#   medda train --recipe pneumonia_kermany_to_nih.yaml --data datasets
#
# The folder holds kermany/chest_xray and nih. Expect results near chance.

data:
  source:
    dataset: kermany
    folder: kermany/chest_xray
    where: {split: train}
  target:
    dataset: nih
    folder: nih
    finding: pneumonia
    # Kermany's normals are healthy, so images with other diseases are left out here too.
    other_findings: unlabelled
    where: {label: [pneumonia, no pneumonia]}
    rename: {no pneumonia: NORMAL}

preprocessing:
  modality: chest_xray

model:
  backbone: resnet18.tv_in1k
  image_size: 128

method:
  name: dsan
