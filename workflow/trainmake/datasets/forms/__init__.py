"""A parser for each form of annotation file. Each gives sheets, and knows nothing of the photos."""
