"""Mask files: deciding what their values mean, and cutting them into tiles."""
