"""Localisation: where a device is, as the peak of a map."""
