seed: 0
data:
  dataset: kermany
  domains: {}
  source:
    uncertain: unlabelled
    other_findings: negative
    path: images/source
    columns: {}
    where: {}
    rename: {}
  target:
    uncertain: unlabelled
    other_findings: negative
    path: images/target
    columns: {}
    where: {}
    rename: {}
  test: []
  labelled_target: []
  labelled_target_fraction: 0.0
  columns: {}
  rename: {}
  identifiers: per_dataset
  on_unreadable: error
  validation_fraction: 0.15
  test_fraction: 0.15
preprocessing:
  modality: chest_xray
  crop_border: false
  equalise: false
  colour_constancy: true
  crop_foreground: true
  slices: 16
  slice_span: 0.6
model:
  backbone: test_resnet
  weights: random
  image_size: 32
  freeze: none
  head: plain
method:
  name: dsan
  published: false
  weight: 0.5
  ramp: 1.0
  unit_length: true
train:
  steps: 40
  batch_size: 8
  learning_rate: 0.02
  balance_classes: true
  match_classes: true
  augment: true
  corruptions: []
  baseline: true
  checkups: 2
  selection: last
  guard: true
  device: cpu
  precision: float32
  cuda_graphs: false
decision:
  rule: youden
report:
  primary_endpoint: auc
  subgroups: []
  fixed_specificity: 0.9
  fixed_sensitivity: 0.9
  resamples: 200
