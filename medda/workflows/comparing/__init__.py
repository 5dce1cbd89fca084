"""How `medda compare` divides its work and where it runs it."""
