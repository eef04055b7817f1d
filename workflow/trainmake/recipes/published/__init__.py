"""Published models that are used as they are, to teach: transformers' detectors, and SAM."""
