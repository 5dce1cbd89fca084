# MOVED
# ruff: noqa
from medda.metrics.calibration import fit_temperature_and_biases as fit_temperature_and_biases
from medda.metrics.decisions import best_threshold as best_threshold
