"""What a run leaves on disk. Readable without torch."""
