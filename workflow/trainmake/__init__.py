"""trainmake: from a folder of data to a small deployable model."""

__version__ = "0.2.0"
