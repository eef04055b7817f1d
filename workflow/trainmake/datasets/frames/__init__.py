"""The `frames` kind: screens in one raw file, each with a half-size hint and a state."""
