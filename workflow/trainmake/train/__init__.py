"""The one training loop. It knows a recipe only as a `Trainable`."""
