"""A recipe in a user's own Python file."""
