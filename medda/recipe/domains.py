# MOVED
# ruff: noqa
from medda.recipe.data import DomainSettings as DomainSettings
