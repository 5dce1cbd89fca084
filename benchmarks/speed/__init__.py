"""How fast medda trains, beside the alternatives and the hardware's limit."""
