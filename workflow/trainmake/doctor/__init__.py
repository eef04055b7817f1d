"""`trainmake doctor`: the proof that a device trains as the CPU does, on drawn data."""
