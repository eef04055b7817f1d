"""Pooled features: one vector an image, from a backbone that runs once."""
