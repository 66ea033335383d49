"""Two sides on one rate, and the gates that CI checks."""
