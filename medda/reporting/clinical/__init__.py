"""The clinical report: predictions are read into an `Evaluation`, which its sections describe."""
