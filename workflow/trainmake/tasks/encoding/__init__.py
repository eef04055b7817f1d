"""Encoding: the features of a page, for another model to read."""
