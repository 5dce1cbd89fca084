# Seven skin lesion classes (HAM10000), Vienna → Queensland; with the default model and method.
#
#   medda train --recipe ham10000_auto.yaml --data ham10000

data:
  dataset: ham10000
  domains:
    vidir_modern:
      where: {site: vidir_modern}
    rosendahl:
      where: {site: rosendahl}
  source: vidir_modern
  target: rosendahl

preprocessing:
  modality: dermoscopy

method:
  name: auto
