"""NumPy arrays with one row an item."""
