# MOVED
# ruff: noqa
from medda.data.datasets import ADAPTERS as ADAPTERS
