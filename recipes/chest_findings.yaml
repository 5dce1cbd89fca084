# Every finding of a chest X-ray in one model, from two sites of your own.
#
#   medda train --recipe chest_findings.yaml --source site_a.csv --target site_b.csv
#
# Labels list each image's findings, as in Effusion|Mass, or say No Finding. NIH's and CheXpert's
# folders serve as they are published. For a column for each finding, name the columns:
#
#   --set 'data.findings=[Edema, Cardiomegaly]'

data:
  findings: all

preprocessing:
  modality: chest_xray
