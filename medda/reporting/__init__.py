"""Tables, figures and documents made from predictions. Nothing here imports torch."""
