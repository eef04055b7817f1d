"""A linear classifier on pooled features."""
