"""`trainmake label`: a batch of photos with a model's answers, as labelling tools import them."""
