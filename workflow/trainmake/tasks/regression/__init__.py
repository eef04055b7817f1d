"""Regression: one or several numbers for a photo, in the units of the user's own table."""
