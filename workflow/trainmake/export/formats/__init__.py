"""One module for each export format. Planning imports them, so heavy imports are inside methods."""
