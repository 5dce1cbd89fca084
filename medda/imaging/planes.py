# MOVED
# ruff: noqa
from medda.imaging.scan import luma as luma
from medda.imaging.scan import widen_faint as widen_faint
from medda.imaging.scan import resize_square as resize_square
