"""The kinds of dataset that have photos: their settings, and their demo data."""
