"""A finished model's stored outputs, which students learn from."""
