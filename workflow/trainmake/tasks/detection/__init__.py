"""Finding things in a photo: a box, a class and a score for each."""
