# MOVED
# ruff: noqa
from medda.drift.label_shift import class_means as class_means
from medda.drift.label_shift import share_explained_by_prevalence as share_explained_by_prevalence
