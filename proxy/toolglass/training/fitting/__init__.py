"""All that needs the `train` extra."""
