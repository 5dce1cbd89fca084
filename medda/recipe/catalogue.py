# MOVED
# ruff: noqa
from medda.recipe.loading import FOLDER as FOLDER
from medda.recipe.loading import shipped_recipes as shipped_recipes
from medda.recipe.loading import find_recipe as find_recipe
from medda.recipe.loading import recipe_summaries as recipe_summaries
