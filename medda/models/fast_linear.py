# MOVED
# ruff: noqa
from medda.models.encoder import LinearAsConvolution as LinearAsConvolution
