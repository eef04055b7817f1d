"""A table that gives each file its label, group and split."""
