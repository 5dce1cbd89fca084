# MOVED
# ruff: noqa
from medda.reporting.formats import FORMATS as FORMATS
