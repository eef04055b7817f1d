"""One module for each kind of truth that a photo can have: classes, values, boxes and masks."""
