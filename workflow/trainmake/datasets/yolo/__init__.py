"""The `yolo` kind: photos with boxes in text files, as fractions of their sides."""
