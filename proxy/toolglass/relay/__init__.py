"""The hot path: an ASGI app that passes bytes both ways, and appends a copy to the spool."""
