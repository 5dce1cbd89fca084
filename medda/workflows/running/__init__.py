"""What the commands that write a run folder share."""
