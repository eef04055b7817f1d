"""One subpackage for each recipe. Planning imports its light `settings` module; jobs import the rest."""
