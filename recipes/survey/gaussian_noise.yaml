# Survey: clean ↔ noisy images of 100 ImageNet classes.
#
#   medda compare --recipe survey/gaussian_noise.yaml --data imagenet100 --all-pairs --oracle \
#     --methods coral,dan,dann,dsan,bnm --out gaussian_noise
#
# The folder holds a subfolder per class. The survey repeats it at each severity from 1 to 5:
#   --set 'data.domains.noisy.scanner=gaussian_noise:5'

data:
  domains:
    clean: {share: [0, 0.5]}
    noisy: {share: [0.5, 1], scanner: 'gaussian_noise:3'}
  source: clean
  target: noisy
  validation_fraction: 0.1
  test_fraction: 0.05

model: {backbone: resnet50.tv_in1k, image_size: 224}
method: {name: dsan, published: true}
train: {steps: 10000, batch_size: 16, checkups: 50, balance_classes: false}
