# MOVED
# ruff: noqa
from medda.imaging.scan import to_viewing_order as to_viewing_order
from medda.imaging.scan import choose_slices as choose_slices
from medda.imaging.scan import is_blank as is_blank
