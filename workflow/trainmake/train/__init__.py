"""The training loop that all recipes share. It sees a recipe only as a `Trainable`."""
