"""Classification: which class a photo has, or which of several classes it shows."""
