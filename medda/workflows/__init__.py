"""One module per user task: the Python API behind each command."""
