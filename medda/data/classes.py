# MOVED
# ruff: noqa
from medda.data.labelling import source_classes as source_classes
from medda.data.labelling import match_labels as match_labels
from medda.data.labelling import respell_labels as respell_labels
from medda.data.labelling import rename_classes as rename_classes
