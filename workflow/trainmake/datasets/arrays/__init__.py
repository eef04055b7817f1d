"""The `arrays` kind: NumPy arrays with one row for each item."""
