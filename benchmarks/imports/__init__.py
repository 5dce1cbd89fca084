"""Models that other code has trained, through `medda import`."""
