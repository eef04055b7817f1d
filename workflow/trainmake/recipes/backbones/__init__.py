"""Pretrained image networks, from which features are pooled and classifiers are made."""
