"""The one training loop, and what turns its weights into a finished model."""
