"""`trainmake check`: finding faults in the data, and estimating costs, before any long work."""
