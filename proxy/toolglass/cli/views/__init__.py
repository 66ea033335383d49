"""How each command's result is printed."""
