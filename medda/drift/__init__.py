"""How far two sites lie apart, and what can be said of a model without labels. No torch."""
