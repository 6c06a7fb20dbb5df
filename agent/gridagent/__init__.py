"""All that runs on an edge box."""

__version__ = "0.2.0"
