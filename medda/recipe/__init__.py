"""Recipes: every setting of a run, checked without importing torch."""
