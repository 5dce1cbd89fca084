# MOVED
# ruff: noqa
from medda.scanner.profile import Step as Step
