# MOVED
# ruff: noqa
from medda.data.readers import read_cases as read_cases
from medda.data.readers import find_adapter as find_adapter
