"""What the outside world speaks: protocols, text dialects, serving stacks and file formats.

Everything here is pure. Bytes go in, and the neutral model of `turn` comes out.
"""
