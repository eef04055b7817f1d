"""What the recipes that answer for each place in a photo share: the detector and the segmenter."""
