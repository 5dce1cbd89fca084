# MOVED
# ruff: noqa
from medda.imaging.raster import read_jpeg_header as read_jpeg_header
from medda.imaging.raster import decode_jpeg as decode_jpeg
