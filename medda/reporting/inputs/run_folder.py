# MOVED
# ruff: noqa
from medda.reporting.clinical.inputs import read_run as read_run
