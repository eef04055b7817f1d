"""From the bytes of image, video and array files to pixels and rows."""
