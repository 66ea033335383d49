"""The flags, each with the check that raises it."""
