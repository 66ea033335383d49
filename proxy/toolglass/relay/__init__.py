"""The hot path: a plain ASGI app that passes bytes both ways, and appends a copy to the spool."""
