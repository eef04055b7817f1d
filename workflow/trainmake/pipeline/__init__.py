"""The machinery that plans, judges and runs jobs. It is given their kinds, and names none."""
