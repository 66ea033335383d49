"""The built-in dialects as data, a module for each kind of shape."""
