"""Scoring exports on labelled photos, and comparing two versions of a model, for `evaluate` and `diff`."""
