"""The document model, its formats, and the clinical report. Nothing here imports torch."""
