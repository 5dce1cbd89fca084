# A commented starting point for two sites of your own.
#
#   medda train --recipe your_own_sites.yaml --source site_a --target site_b
#
# Or copy this file and fill it in. Paths in a recipe are relative to the recipe.

data:
  # The labelled images: a folder of class folders, or a manifest (CSV, TSV or xlsx) with the
  # columns path and label, and if you can, patient. A list pools several sites.
  # source: site_a.csv

  # The site to adapt to. Labels are optional, and are used for scoring alone.
  # target: site_b

  # A domain can also be part of one table, chosen by any column or DICOM tag:
  # target:
  #   path: every_site.xlsx
  #   where: {site: [north, east], ViewPosition: PA}

  # Other images of the target site. They are scored in place of those that were adapted to.
  # test: site_b_later.csv

  # Target images whose labels may be trained on. Their patients are never scored.
  # labelled_target: site_b_read.csv

  # Classes match by name, in any letter case. Classes given one name are merged.
  # rename: {bacterial: pneumonia, viral: pneumonia, healthy: normal}
  # classes: [normal, pneumonia]
  # positive_class: pneumonia

  # Where equal patient identifiers mean one person: per_dataset, per_site, or shared if both
  # sites use one patient register.
  identifiers: per_dataset

  # Stop at unreadable images (error), or count them and go on (exclude).
  on_unreadable: error

preprocessing:
  # chest_xray, dermoscopy, mri, fundus, ultrasound, microscopy, ct, or neutral for anything else.
  modality: neutral

model:
  # By default DINOv2-S, with its top third tuned. Or any timm name, with its weights' tag.
  # backbone: resnet50.tv_in1k
  # The default of 196 suits a CPU. Small findings need 336 or more, and a GPU.
  # image_size: 336

decision:
  # The positive class's share at the target, if you know it. It places the threshold.
  # prevalence: 0.05

method:
  # `medda list methods` shows the others, and `medda compare` tries several.
  name: auto
