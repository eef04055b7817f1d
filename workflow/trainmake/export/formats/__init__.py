"""One module an export format. Planning imports them, so heavy imports are inside methods."""
