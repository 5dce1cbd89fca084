"""Which cases there are, and how they become the sets that a run trains and is scored on."""
