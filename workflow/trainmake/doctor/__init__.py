"""`trainmake doctor`: check on demo data that a device trains as the CPU does."""
