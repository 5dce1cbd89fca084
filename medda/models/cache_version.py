"""What keeps the caches of pixels and of features from serving an earlier release's results."""

CACHE_VERSION = 2
"""Raise this whenever a change to decoding, a pipeline or the shards alters what is stored.

It is part of the caches' file names only, so the fingerprints in run records stay as they are.
"""
