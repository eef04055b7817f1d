"""A folder that hands one export to the developer of an app."""
