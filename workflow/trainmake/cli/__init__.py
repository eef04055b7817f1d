"""The `trainmake` command."""
