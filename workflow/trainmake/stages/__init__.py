"""One module for each kind of job. Planning imports them all, so heavy imports are inside methods."""
