# MOVED
# ruff: noqa
from medda.reporting.clinical.metrics_json import metrics_json as metrics_document
