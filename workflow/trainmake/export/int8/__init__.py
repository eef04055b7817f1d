"""The methods of making an int8 file. Planning imports only `methods`."""
