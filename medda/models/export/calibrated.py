# MOVED
# ruff: noqa
from medda.models.export import CalibratedNetwork as CalibratedNetwork
from medda.models.export import describe as describe
