# Survey: brain MRI and dermoscopy joined into eleven classes.
#
#   medda compare --recipe survey/brain_plus_skin.yaml --data datasets --oracle \
#     --methods coral,dan,dann,dsan,bnm --out brain_plus_skin
#
# The folder holds brain_tumor and ham10000. HAM10000 has no published split, so 15% of its
# lesions are the target. Unlike in the survey, no lesion or duplicate is on both sides.

data:
  source:
    - {dataset: brain_tumor, folder: brain_tumor, where: {split: train}}
    - {dataset: ham10000, folder: ham10000, share: [0, 0.85]}
  target:
    - {dataset: brain_tumor, folder: brain_tumor, where: {split: test}}
    - {dataset: ham10000, folder: ham10000, share: [0.85, 1]}
  validation_fraction: 0.1
  test_fraction: 0.05

model: {backbone: resnet34.tv_in1k, image_size: 224}
method: {name: dsan, published: true}
train: {steps: 20000, batch_size: 16, checkups: 100, balance_classes: false}
