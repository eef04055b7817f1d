"""The `voc` kind: photos with boxes in Pascal VOC's XML files."""
