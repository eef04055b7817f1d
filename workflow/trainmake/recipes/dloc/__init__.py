"""DLoc (Ayyalasomayajula et al., MobiCom 2020): a position from Wi-Fi heat maps."""
