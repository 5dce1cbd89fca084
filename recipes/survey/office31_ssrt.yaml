# Survey: Office-31 with SSRT, which has a backbone and a schedule of its own.
#
#   medda compare --recipe survey/office31_ssrt.yaml --data office31 --all-pairs --oracle \
#     --methods ssrt --out office31_ssrt

data:
  dataset: office
  domains:
    amazon: {where: {site: amazon}}
    dslr: {where: {site: dslr}}
    webcam: {where: {site: webcam}}
  source: amazon
  target: webcam
  validation_fraction: 0.1
  test_fraction: 0.05

model: {backbone: vit_small_patch16_224.augreg_in21k_ft_in1k, image_size: 224}
method: {name: ssrt, published: true}
train: {steps: 10000, batch_size: 4, checkups: 50, balance_classes: false}
