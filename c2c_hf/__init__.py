"""Type class names, get an image classifier."""

__version__ = "0.1.0"
