"""The `segmenter` recipe: from photos with masks to a class for each pixel."""
