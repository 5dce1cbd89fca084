# Survey: Office-Home, all twelve pairs of its domains.
#
#   medda compare --recipe survey/office_home.yaml --data OfficeHome --all-pairs --oracle \
#     --methods coral,dan,dann,dsan,bnm --out office_home
#
# The survey repeats it with --set model.backbone=resnet34.tv_in1k, and =alexnet.

data:
  dataset: office
  domains:
    art: {where: {site: Art}}
    clipart: {where: {site: Clipart}}
    product: {where: {site: Product}}
    real_world: {where: {site: [Real World, Real_World]}}
  source: art
  target: clipart
  validation_fraction: 0.1
  test_fraction: 0.05

model: {backbone: resnet50.tv_in1k, image_size: 224}
method: {name: dsan, published: true}
train: {steps: 6000, batch_size: 16, checkups: 30, balance_classes: false}
