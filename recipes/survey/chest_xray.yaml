# Survey: Kermany's chest X-rays, train → test and test → train.
#
#   medda compare --recipe survey/chest_xray.yaml --data chest_xray --all-pairs --oracle \
#     --methods coral,dan,dann,dsan,bnm,dcan --out chest_xray
#
# The survey repeats it with --set model.backbone=resnet34.tv_in1k, and =alexnet.

data:
  dataset: kermany
  domains:
    train: {where: {split: train}}
    test: {where: {split: test}}
  source: train
  target: test
  validation_fraction: 0.1
  test_fraction: 0.05

model: {backbone: resnet50.tv_in1k, image_size: 224}
method: {name: dsan, published: true}
train: {steps: 2000, batch_size: 16, checkups: 10, balance_classes: false}
