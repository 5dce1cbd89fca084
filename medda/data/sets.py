# MOVED
# ruff: noqa
from medda.data.study import CaseSet as CaseSet
from medda.data.study import Study as Study
