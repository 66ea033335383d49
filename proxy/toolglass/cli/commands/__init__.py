"""One module for each command. It reads flags, calls one operation, and picks the exit status."""
