"""The processes of `serve`: their supervision, their entry points, metrics and spans."""
