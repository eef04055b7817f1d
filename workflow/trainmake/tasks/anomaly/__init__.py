"""Telling photos that are unlike the good ones that a model has seen."""
