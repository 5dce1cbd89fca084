"""Backbones, the classifier on top of them, and the saved model."""
