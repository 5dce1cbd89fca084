# MOVED
# ruff: noqa
from medda.data.phantom import Anatomy as Anatomy
from medda.data.phantom import draw_chest as draw_chest
from medda.data.phantom import cloud as cloud
from medda.data.phantom import ellipse as ellipse
from medda.data.phantom import inside as inside
