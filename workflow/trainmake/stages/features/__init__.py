"""Pooled features: one vector for each image, from a backbone that runs once."""
