"""The release. The build reads it here too."""

__version__ = "0.3.0"
