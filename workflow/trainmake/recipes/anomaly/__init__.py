"""A model that learns from good photos alone."""
