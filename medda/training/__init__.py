"""The trainer, and what it is made of. Nothing here knows a method by name or by type."""
