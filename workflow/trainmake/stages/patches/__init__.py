"""The patch cache of an anomaly model."""
