"""A dataset's items and rows: the index, arrays on disk, their targets, and CSV files."""
