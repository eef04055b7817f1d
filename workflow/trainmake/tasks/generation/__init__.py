"""Generation: drawing a picture, from a code or from a hint."""
