# Survey: Modern Office-31, all pairs of its four domains.
#
#   medda compare --recipe survey/modern_office31.yaml --data modern_office31 --all-pairs --oracle \
#     --methods coral,dan,dann,dsan,bnm --out modern_office31

data:
  dataset: office
  domains:
    amazon: {where: {site: amazon}}
    dslr: {where: {site: dslr}}
    synthetic: {where: {site: synthetic}}
    webcam: {where: {site: webcam}}
  source: synthetic
  target: webcam
  validation_fraction: 0.1
  test_fraction: 0.05

model: {backbone: resnet50.tv_in1k, image_size: 224}
method: {name: dsan, published: true}
train: {steps: 6000, batch_size: 16, checkups: 30, balance_classes: false}
