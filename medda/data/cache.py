# MOVED
# ruff: noqa
from medda.data.pixels import load_pixels as load_pixels
from medda.data.pixels import require_pixels as require_pixels
from medda.data.pixels import stream_pixels as stream_pixels
from medda.data.pixels import stream_readable as stream_readable
