"""Users' data: listing, indexing and reading each kind of dataset, and drawing demo data."""
