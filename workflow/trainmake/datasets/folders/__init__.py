"""The `images` kind: photos and videos in folders, labelled by the folder that they are in."""
