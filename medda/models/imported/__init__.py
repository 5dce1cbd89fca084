"""Networks that were trained elsewhere: reading them safely, and running them as models."""
