"""The `coco` kind: each image is labelled with the categories that appear in it, and may keep their boxes."""
