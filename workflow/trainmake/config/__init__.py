"""The user's settings: how they are read, and what each may be."""
