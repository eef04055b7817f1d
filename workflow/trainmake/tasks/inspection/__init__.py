"""Pass or fail for a whole photo, which anomaly models, segmenters and detectors share."""
