"""A generator that draws a screen from a half-size hint and a state."""
