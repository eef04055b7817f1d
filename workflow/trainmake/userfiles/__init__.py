"""Users' own files: listing and hashing them, and loading their Python code."""
