# MOVED
# ruff: noqa
from medda.scanner.virtual import corrupt_batch as corrupt_batch
