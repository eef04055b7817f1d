"""Fingerprints, meta.json, atomic writes, the store and its locks."""
