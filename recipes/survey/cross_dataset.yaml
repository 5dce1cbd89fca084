# Survey: between Office-31 and Office-Home, on the ten classes that they share.
#
#   medda compare --recipe survey/cross_dataset.yaml --data datasets --all-pairs --oracle \
#     --methods coral,dan,dann,dsan,bnm --out cross_dataset
#
# The folder holds office31 and OfficeHome. The survey reports the eight pairs that cross them.

data:
  dataset: office
  domains:
    amazon: {folder: office31, where: {site: amazon}}
    webcam: {folder: office31, where: {site: webcam}}
    art: {folder: OfficeHome, where: {site: Art}}
    real_world: {folder: OfficeHome, where: {site: [Real World, Real_World]}}
  source: amazon
  target: art
  rename: {back_pack: backpack, laptop_computer: laptop}
  classes:
    [backpack, bike, bottle, calculator, desk_lamp, file_cabinet, keyboard, laptop, monitor, mouse]
  validation_fraction: 0.1
  test_fraction: 0.05

model: {backbone: resnet50.tv_in1k, image_size: 224}
method: {name: dsan, published: true}
train: {steps: 6000, batch_size: 16, checkups: 30, balance_classes: false}
