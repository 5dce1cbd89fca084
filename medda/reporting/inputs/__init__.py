"""From a run folder or a bare table to the `Evaluation` that a report describes."""
