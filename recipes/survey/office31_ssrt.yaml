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

# The head and the rate are SSRT's own. They are stated so that source-only has them too.
model: {backbone: vit_small_patch16_224.augreg_in21k_ft_in1k, image_size: 224, head: wide}
method: {name: ssrt, published: true}
train: {steps: 10000, batch_size: 4, learning_rate: 0.002, checkups: 50, balance_classes: false}
